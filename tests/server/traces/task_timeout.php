<?php
// A task that outlasts the wait for it still runs, and the results that came in time are kept.
require __DIR__ . '/harness.inc';

$ended = new Swoole\Atomic();
$task = function ($server, $id, $from, $is_slow) use ($ended) {
    usleep($is_slow ? 900_000 : 0);
    $ended->add();
    return 'done';
};
serve(['task_worker_num' => 1], ['task' => $task], function ($server) use ($ended) {
    $results = $server->taskCo([false, true], 0.5);
    say(($results[0] ?: 'timed out') . ', ' . ($results[1] ?? false ?: 'timed out'));
    say($server->taskwait(false, 0.01) ?: 'timed out');
    $server->taskwait(false, 10);
    say("ended {$ended->get()}");
});
