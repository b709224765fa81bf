<?php
// Processes read or count in one Table. Prints the seconds and the checksum.
// CALLERS=N php table.php table-get|table-incr CONTENDER CALLS SIZE
declare(strict_types=1);

use Swoole\Atomic\Long;
use Swoole\Process;
use Swoole\Table;

const KEYS = 1000;

function work(Table $table, array $keys, bool $reads, int $first, int $size): int
{
    for ($i = $first, $sum = 0; $i < $first + $size; $i++) {
        if ($reads) {
            $sum += $table->get($keys[$i % KEYS], 'count');
        } else {
            $table->incr($keys[$i % KEYS], 'count');
        }
    }
    return $sum;
}

[$reads, $size, $callers, $checksum] = [$argv[1] === 'table-get', (int) $argv[4], (int) getenv('CALLERS'), new Long()];
$table = new Table(4 * KEYS);
$table->column('count', Table::TYPE_INT);
$table->create();
$keys = array_map(fn (int $number) => "user:$number", range(0, KEYS - 1));
foreach ($keys as $key) {
    $table->set($key, ['count' => (int) $reads]);
}

$start = hrtime(true);
for ($worker = 0; $worker < $callers; $worker++) {
    (new Process(fn () => $checksum->add(work($table, $keys, $reads, intdiv($worker * KEYS, 2), $size))))->start();
}
// The work is done when the last process has ended.
while (Process::wait());
$seconds = (hrtime(true) - $start) / 1e9;
printf("%.9f %d\n", $seconds, $reads ? $checksum->get() : array_sum(array_column(iterator_to_array($table), 'count')));
// Stays until the parent has read its peak memory.
fgets(STDIN);
