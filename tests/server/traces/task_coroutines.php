<?php
// With coroutines on, a task that suspends lets the next one begin.
require __DIR__ . '/harness.inc';

$task = function ($server, $task) {
    static $gate = null;
    $gate ??= new Co\Channel(1);
    say("begin $task->data");
    $task->data === 'a' ? $gate->pop() : Co::defer(fn () => $gate->push(true));
    say("end $task->data");
    $task->finish(true);
};
serve(['task_worker_num' => 1, 'task_enable_coroutine' => true], ['task' => $task], fn ($server) => $server->taskCo(['a', 'b'], 10));
