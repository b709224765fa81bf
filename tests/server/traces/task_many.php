<?php
// Results come in the order of the inputs, not of their ends.
require __DIR__ . '/harness.inc';

$task = function ($server, $id, $from, $millis) {
    usleep($millis * 1000);
    return "slept $millis";
};
serve(['task_worker_num' => 3], ['task' => $task], function ($server) {
    $results = $server->taskCo([60, 1, 30], 10);
    ksort($results);
    array_map(say(...), $results);
});
