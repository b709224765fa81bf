<?php
// A callback sends to the other connections by their ids.
require __DIR__ . '/harness.inc';

$callbacks = [
    'connect' => fn ($server, $id) => $server->send($id, "you are $id\r\n"),
    'receive' => function ($server, $from, $reactor, $line) {
        foreach ($server->connections as $id) {
            $id === $from || $server->send($id, "$from says $line");
        }
    },
];
serve(BY_LINE, $callbacks, function ($server) {
    foreach ([0, 1, 2] as $index) {
        $clients[] = connect($server, BY_LINE);
        say(trim($clients[$index]->recv()));
    }
    $clients[1]->send("hi\r\n");
    say('first: ' . trim($clients[0]->recv()));
    say('third: ' . trim($clients[2]->recv()));
});
