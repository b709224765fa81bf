<?php
// Callbacks begin in order, and one that suspends holds up neither the next nor `close`.
require __DIR__ . '/harness.inc';

$gate = $closed = null;
$hold = function (string $name) use (&$gate) {
    say("begin $name");
    $gate->pop();
    say("end $name");
};
$callbacks = [
    'connect' => fn () => $hold('connect'),
    'receive' => fn ($server, $id, $reactor, $line) => $hold(trim($line)),
    'close' => function () use (&$closed) {
        say('close');
        $closed->push(true);
    },
];
serve(BY_LINE, $callbacks, function ($server) use (&$gate, &$closed) {
    [$gate, $closed] = [new Co\Channel(1), new Co\Channel(1)];
    $client = connect($server);
    $client->send("a\r\nb\r\n");
    $client->close();
    $closed->pop();
    $gate->close();
});
