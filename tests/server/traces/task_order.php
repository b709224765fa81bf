<?php
// A task worker runs one task at a time, oldest first.
require __DIR__ . '/harness.inc';

$task = function ($server, $id, $from, $name) {
    say("begin $name");
    usleep(5000);
    say("end $name");
    return true;
};
serve(['task_worker_num' => 1], ['task' => $task, 'finish' => fn () => null], function ($server) {
    $server->task('a');
    $server->task('b');
    $server->taskwait('c', 10);
});
