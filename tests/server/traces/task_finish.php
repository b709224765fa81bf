<?php
// Tasks are numbered from 0, and the caller goes on before any finish callback runs.
require __DIR__ . '/harness.inc';

serve(['task_worker_num' => 1], ['task' => fn ($server, $id, $from, $number) => $number * $number], function ($server) {
    $done = new Co\Channel(3);
    foreach ([2, 3, 4] as $number) {
        $id = $server->task($number, -1, function ($server, $id, $square) use ($done) {
            say("finish $square");
            $done->push(true);
        });
        say("queued $id");
    }
    $done->pop() && $done->pop() && $done->pop();
    say('end');
});
