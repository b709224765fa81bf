<?php
// A silent connection is closed, and one that keeps sending stays.
require __DIR__ . '/harness.inc';

$callbacks = ['receive' => fn ($server, $id) => $server->send($id, 'pong'), 'close' => fn ($server, $id) => say("close $id")];
serve(['heartbeat_idle_time' => 1, 'heartbeat_check_interval' => 1], $callbacks, function ($server) {
    [$lively, $silent] = [connect($server), connect($server)];
    do {
        $lively->send('ping');
        $lively->recv();
        Co::sleep(0.05);
    } while ($server->exists(2));
    say('the silent one saw the end ' . truth($silent->recv() === '') . ', the other exists ' . truth($server->exists(1)));
    $lively->close();
    Co::sleep(0.05);
});
