<?php
// One turn of a workload on Swoole or PDO. Prints its seconds and its checksum.
// CALLERS=N [DATABASE_URL=URL] php calls.php WORKLOAD CONTENDER CALLS SIZE
declare(strict_types=1);

use Swoole\ConnectionPool;
use Swoole\Coroutine;
use Swoole\Coroutine\Channel;
use Swoole\Event;
use Swoole\Timer;

const CONNECTIONS = 4;

function start_coroutines(int $size): int
{
    $finished = 0;
    $body = function () use (&$finished) {
        $finished++;
    };
    for ($i = 0; $i < $size; $i++) {
        Coroutine::create($body);
    }
    return $finished;
}

function round_trips(int $size): int
{
    [$there, $back] = [new Channel(1), new Channel(1)];
    Coroutine::create(function () use ($there, $back) {
        while ($value = $there->pop()) {
            $back->push($value);
        }
    });
    for ($i = $sum = 0; $i < $size; $i++) {
        $there->push(1);
        $sum += $back->pop();
    }
    $there->close();
    return $sum;
}

function hooked_echo(int $size): int
{
    $listener = stream_socket_server('tcp://127.0.0.1:0');
    $near = stream_socket_client('tcp://' . stream_socket_get_name($listener, false));
    $far = stream_socket_accept($listener);
    Coroutine::create(function () use ($far) {
        while ($bytes = fread($far, 64)) {
            fwrite($far, $bytes);
        }
    });
    $message = str_repeat("\1", 64);
    for ($i = $sum = 0; $i < $size; $i++) {
        fwrite($near, $message);
        $sum += ord(fread($near, 64)[63]);
    }
    fclose($near);
    return $sum;
}

function fire_timers(int $size): int
{
    [$fired, $done] = [0, new Channel(1)];
    $callback = function () use (&$fired, $size, $done) {
        if (++$fired === $size) {
            $done->push($fired);
        }
    };
    for ($i = 0; $i < $size; $i++) {
        Timer::after(1, $callback);
    }
    return $done->pop();
}

function clear_timers(int $size): int
{
    [$timers, $cleared, $callback] = [[], 0, fn () => null];
    for ($i = 0; $i < $size; $i++) {
        $timers[] = Timer::after(60_000, $callback);
    }
    foreach ($timers as $timer) {
        $cleared += (int) Timer::clear($timer);
    }
    return $cleared;
}

function borrower(bool $yields): Closure
{
    $pool = new ConnectionPool(fn () => 1, CONNECTIONS);
    return function (int $size) use ($pool, $yields): int {
        $id = Coroutine::getCid();
        $resume = fn () => Coroutine::resume($id);
        for ($i = $sum = 0; $i < $size; $i++) {
            $sum += $connection = $pool->get();
            if ($yields) {
                // The shortest sleep is a millisecond. This waits for one pass of the event loop.
                Event::defer($resume);
                Coroutine::yield();
            }
            $pool->put($connection);
        }
        return $sum;
    };
}

function json_reader(): Closure
{
    $url = parse_url(getenv('DATABASE_URL'));
    $source = "mysql:host={$url['host']};port={$url['port']};charset=utf8mb4;dbname=" . basename($url['path']);
    $pdo = new PDO($source, $url['user'], $url['pass'], [PDO::ATTR_EMULATE_PREPARES => false]);
    $statement = $pdo->prepare('SELECT * FROM users WHERE id <= ?');
    return function (int $size) use ($statement): int {
        $statement->bindValue(1, $size, PDO::PARAM_INT);
        $statement->execute();
        return strlen(json_encode($statement->fetchAll(PDO::FETCH_ASSOC)));
    };
}

[, $workload, , $calls, $size] = $argv;
$callers = (int) getenv('CALLERS');
$call = match ($workload) {
    'go' => start_coroutines(...),
    'channel' => round_trips(...),
    'hooked-echo', 'hooked-echo-64' => hooked_echo(...),
    'timers-fired' => fire_timers(...),
    'timers-cleared' => clear_timers(...),
    'pool-alone' => borrower(yields: false),
    'pool-waiting' => borrower(yields: true),
    'rows-json' => json_reader(),
};

$checksum = 0;
$scheduler = new Coroutine\Scheduler();
// A lone PDO caller is fastest on blocking sockets.
$scheduler->set(['hook_flags' => str_starts_with($workload, 'hooked') ? SWOOLE_HOOK_ALL : 0]);
$scheduler->parallel($callers, function () use ($call, $calls, $callers, $size, &$checksum) {
    for ($i = 0; $i < $calls / $callers; $i++) {
        $result = $call((int) $size);
        $checksum += $result;
    }
});
$start = hrtime(true);
$scheduler->start();
printf("%.9f %d\n", (hrtime(true) - $start) / 1e9, $checksum);
// Stays until the parent has read its peak memory.
fgets(STDIN);
