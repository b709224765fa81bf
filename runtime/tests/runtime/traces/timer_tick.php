<?php
// Each tick is a new coroutine, and one can clear its own timer and carry on.
use Swoole\{Coroutine as Co, Timer};

Co::set(['hook_flags' => 0]);
Swoole\Coroutine\run(function () {
    Timer::tick(20, function ($id) {
        echo "timer $id: cid=", Co::getCid(), ' count=', Timer::info($id)['exec_count'], "\n";
        if (Co::getCid() == 4) {
            echo 'clear: ', json_encode(Timer::clear($id)), "\n";
            Co::sleep(0.05);
            echo "last tick ends\n";
        }
    });
});
