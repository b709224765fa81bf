<?php
// A joiner is not run by the coroutine that ends: whoever woke that one goes on first.
use Swoole\Coroutine as Co;

Co::set(['hook_flags' => 0]);
Swoole\Coroutine\run(function () {
    $target = Co::create(function () { Co::yield(); echo "target ends\n"; });
    Co::create(function () use ($target) { Co::join([$target]); echo "joiner wakes\n"; });
    Co::resume($target);
    echo "resumer goes on\n";
});
