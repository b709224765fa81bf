<?php
// With a body offset of 0, the length counts the header too.
require __DIR__ . '/harness.inc';

$receive = function ($server, $id, $reactor, $packet) {
    say('server got ' . bin2hex($packet));
    $server->send($id, $packet);
};
$framing = ['package_length_type' => 'n', 'package_body_offset' => 0] + BY_LENGTH;
serve($framing, ['receive' => $receive], function ($server) use ($framing) {
    $client = connect($server, $framing);
    foreach (["\0\4hi\0", "\3x"] as $piece) {
        $client->send($piece);
        Co::sleep(0.01);
    }
    array_map(fn ($packet) => say('client got ' . bin2hex($packet)), array_map(fn () => $client->recv(), range(1, 2)));
});
