<?php
// Waiting for a task suspends only the caller.
require __DIR__ . '/harness.inc';

serve(['task_worker_num' => 1], ['task' => fn ($server, $id, $from, $text) => strtoupper($text)], function ($server) {
    $waiter = go(function () use ($server) {
        say('waiting');
        say('got ' . $server->taskwait('hello', 10));
    });
    say('others run');
    Co::join([$waiter]);
});
