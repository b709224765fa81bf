<?php
// Packets keep their end mark, which may itself be split. Half a mark is data.
require __DIR__ . '/harness.inc';

$receive = function ($server, $id, $reactor, $packet) {
    say('server got ' . bin2hex($packet));
    $server->send($id, $packet);
};
$framing = BY_LINE;
serve($framing, ['receive' => $receive], function ($server) use ($framing) {
    $client = connect($server, $framing);
    foreach (["a\r\n\r\nb\rc\r", "\nd\n\r\n"] as $piece) {
        $client->send($piece);
        Co::sleep(0.01);
    }
    array_map(fn ($packet) => say('client got ' . bin2hex($packet)), array_map(fn () => $client->recv(), range(1, 4)));
});
