<?php
// A little-endian length in the middle of a longer header.
require __DIR__ . '/harness.inc';

$receive = function ($server, $id, $reactor, $packet) {
    say('server got ' . bin2hex($packet));
    $server->send($id, $packet);
};
$framing = ['package_length_type' => 'v', 'package_length_offset' => 1, 'package_body_offset' => 5] + BY_LENGTH;
serve($framing, ['receive' => $receive], function ($server) use ($framing) {
    $client = connect($server, $framing);
    foreach (["T\2", "\0..hiU\1\0.", ".x"] as $piece) {
        $client->send($piece);
        Co::sleep(0.01);
    }
    array_map(fn ($packet) => say('client got ' . bin2hex($packet)), array_map(fn () => $client->recv(), range(1, 2)));
});
