<?php
// Coroutines of one worker wait for tasks on one task worker. Prints the seconds and the checksum.
// CALLERS=N php tasks.php WORKLOAD CONTENDER CALLS SIZE
declare(strict_types=1);

use Swoole\Atomic\Long;
use Swoole\Server;

use function Swoole\Coroutine\parallel;

[$calls, $callers, $nanoseconds, $checksum] = [(int) $argv[3], (int) getenv('CALLERS'), new Long(), new Long()];
$server = new Server('127.0.0.1', 0, SWOOLE_BASE);
$server->set(['worker_num' => 1, 'task_worker_num' => 1, 'log_level' => SWOOLE_LOG_ERROR]);
$server->on('receive', fn () => null);
$server->on('task', fn (Server $server, int $id, int $from, int $number) => $number + 1);
$server->on('workerStart', function (Server $server) use ($calls, $callers, $nanoseconds, $checksum) {
    if ($server->taskworker) {
        return;
    }
    // The task worker may still be starting.
    $server->taskwait(0, 10);
    $start = hrtime(true);
    parallel($callers, function () use ($server, $calls, $callers, $checksum) {
        for ($number = $sum = 0; $number < $calls / $callers; $number++) {
            $sum += $server->taskwait($number, 10) - $number;
        }
        $checksum->add($sum);
    });
    $nanoseconds->set(hrtime(true) - $start);
    $server->shutdown();
});
$server->start();
printf("%.9f %d\n", $nanoseconds->get() / 1e9, $checksum->get());
// Stays until the parent has read its peak memory.
fgets(STDIN);
