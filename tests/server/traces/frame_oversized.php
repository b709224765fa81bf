<?php
// A packet over the limit, header included, closes its connection and no other.
require __DIR__ . '/harness.inc';

$callbacks = [
    'receive' => fn ($server, $id, $reactor, $packet) => $server->send($id, $packet),
    'close' => fn ($server, $id) => say("close $id"),
];
serve(['package_max_length' => 100_000] + BY_LENGTH, $callbacks, function ($server) {
    [$modest, $greedy] = [connect($server, BY_LENGTH), connect($server, BY_LENGTH)];
    $greedy->send(pack('N', 99_997));
    say('the end ' . truth(!$greedy->recv()));
    $modest->send(with_length(str_repeat('x', 99_996)));
    say('echoed ' . strlen($modest->recv()));
    $modest->close();
    Co::sleep(0.05);
});
