<?php
// A real Swoole at the other end of a framed connection. The server prints its port, and answers one client.
// php swoole_peer.php server length|line    or    php swoole_peer.php client length|line PORT
require __DIR__ . '/traces/harness.inc';

[, $role, $kind] = $argv;
$framing = $kind === 'length' ? BY_LENGTH : BY_LINE;
if ($role === 'server') {
    $callbacks = [
        'receive' => fn ($server, $id, $reactor, $packet) => $server->send($id, $packet),
        'close' => fn ($server) => $server->shutdown(),
    ];
    serve($framing, $callbacks, function ($server) {
        say((string) $server->port);
        Co::yield();
    });
    exit;
}
Co\run(function () use ($framing, $kind, $argv) {
    $client = new Co\Client(SWOOLE_SOCK_TCP);
    $client->set($framing);
    $client->connect('127.0.0.1', (int) $argv[3], 10);
    foreach ([1, 100, 70_000, 1_000_000] as $size) {
        $body = str_repeat('x', $size);
        $client->send($packet = $kind === 'length' ? with_length($body) : "$body\r\n");
        say("$size " . truth($client->recv() === $packet));
    }
});
