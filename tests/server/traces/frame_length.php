<?php
// Packets that are joined, empty or split arrive one by one, with their headers.
require __DIR__ . '/harness.inc';

$receive = function ($server, $id, $reactor, $packet) {
    say('server got ' . bin2hex($packet));
    $server->send($id, $packet);
};
$framing = BY_LENGTH;
serve($framing, ['receive' => $receive], function ($server) use ($framing) {
    $client = connect($server, $framing);
    foreach (["\0\0\0\2hi\0\0\0\0\0\0", "\0\3a", "bc"] as $piece) {
        $client->send($piece);
        Co::sleep(0.01);
    }
    array_map(fn ($packet) => say('client got ' . bin2hex($packet)), array_map(fn () => $client->recv(), range(1, 3)));
});
