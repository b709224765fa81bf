<?php
// close() runs its waiters oldest first; a cancelled waiter leaves the line; a running ancestor cannot be cancelled.
use Swoole\{Coroutine as Co, Coroutine\Channel};

Co::set(['hook_flags' => 0]);
Swoole\Coroutine\run(function () {
    $ch = new Channel(1);
    $ids = [];
    foreach (['a', 'b', 'c', 'd'] as $name) {
        $ids[] = Co::create(function () use ($ch, $name) {
            $v = $ch->pop();
            echo "$name: ", json_encode($v), " err=$ch->errCode cancel parent=", json_encode(Co::cancel(Co::getPcid())), "\n";
        });
    }
    Co::cancel($ids[0]);
    $ch->push('x');
    echo 'consumers=', $ch->stats()['consumer_num'], "\n";
    $ch->close();
    echo "closed\n";
});
