<?php
// The callbacks of two connections, one after the other. An id is not used again.
require __DIR__ . '/harness.inc';

$closed = null;
$callbacks = [
    'connect' => fn ($server, $id) => say("connect $id"),
    'receive' => function ($server, $id, $reactor, $data) {
        say("receive $id $data");
        $server->send($id, strrev($data));
    },
    'close' => function ($server, $id) use (&$closed) {
        say("close $id");
        $closed->push($id);
    },
];
serve([], $callbacks, function ($server) use (&$closed) {
    $closed = new Co\Channel(1);
    foreach ([1 => 'abc', 2 => 'xyz'] as $id => $text) {
        $client = connect($server);
        $client->send($text);
        say('reply ' . $client->recv() . ', exists ' . truth($server->exists($id)));
        $client->close();
        $closed->pop();
        Co::sleep(0.01);
        say('exists ' . truth($server->exists($id)) . ', send ' . truth($server->send($id, 'late')));
    }
});
