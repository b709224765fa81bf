<?php
// The last task of map() or parallel() runs the caller before its own defers.
use Swoole\Coroutine as Co;

Co::set(['hook_flags' => 0]);
Swoole\Coroutine\run(function () {
    $results = Swoole\Coroutine\map([0.06, 0.02], function ($seconds) {
        $cid = Co::getCid();
        Co::defer(function () use ($cid) { echo "defer $cid\n"; });
        Co::sleep($seconds);
        return $cid * 10 + Co::getPcid();
    });
    echo json_encode($results), "\n";
    Swoole\Coroutine\parallel(2, function () {
        Co::defer(function () { echo 'defer ', Co::getCid(), "\n"; });
        Co::sleep(0.02 * (Co::getCid() - 3));
    });
    echo "parallel returned\n";
});
