<?php
// The demo server's routes on Swoole with its PDOPool and RedisPool.
// DATABASE_URL=URL [REDIS_URL=URL] php swoole.php --listen ADDRESS --pool-size N --workers N --prepares native|emulated
declare(strict_types=1);

use Swoole\Database\PDOConfig;
use Swoole\Database\PDOPool;
use Swoole\Database\PDOProxy;
use Swoole\Database\RedisConfig;
use Swoole\Database\RedisPool;
use Swoole\Http\Request;
use Swoole\Http\Response;
use Swoole\Http\Server;

const USERS = 10000;

final class App
{
    public function __construct(private PDOPool $pool, private ?RedisPool $caches)
    {
    }

    public function handle(Request $request, Response $response): void
    {
        $path = $request->server['request_uri'];
        $query = $request->get ?? [];
        try {
            $reply = match ($path) {
                '/plain' => 'Hello',
                '/users/random' => $this->user(mt_rand(1, USERS)),
                '/cached/random' => $this->cached(mt_rand(1, USERS), $response),
                '/transfer/random' => $this->transfer($from = mt_rand(1, USERS - 1), mt_rand($from + 1, USERS), 1),
                '/transfer' => $this->transfer((int) $query['from'], (int) $query['to'], (int) $query['amount'], $query),
                '/slow' => $this->sleep($query['ms'] / 1000),
                '/echo' => (string) $request->getContent(),
                '/' => $this->select('SELECT * FROM users LIMIT 1', []),
                default => str_starts_with($path, '/users/') ? $this->user((int) basename($path)) : null,
            };
        } catch (Throwable $error) {
            $response->status(500);
            $reply = $error->getMessage();
        }
        if (is_array($reply)) {
            $response->header('Content-Type', 'application/json');
            $reply = json_encode($reply);
        } elseif ($reply === null) {
            $response->status(404);
        }
        $response->end($reply);
    }

    private function user(int $id): ?array
    {
        return $this->select('SELECT * FROM users WHERE id = ?', [$id])[0] ?? null;
    }

    private function cached(int $id, Response $response): string
    {
        $redis = $this->caches->get();
        try {
            $json = $redis->get("user:$id");
            if ($json === false) {
                $redis->setex("user:$id", 600, $json = json_encode($this->user($id)));
            }
        } finally {
            $this->caches->put($redis);
        }
        $response->header('Content-Type', 'application/json');
        return $json;
    }

    private function sleep(float $seconds): string
    {
        $this->select('SELECT SLEEP(?)', [$seconds]);
        return 'ok';
    }

    private function select(string $sql, array $parameters): array
    {
        $pdo = $this->pool->get();
        try {
            $statement = $pdo->prepare($sql);
            $statement->execute($parameters);
            return $statement->fetchAll(PDO::FETCH_ASSOC);
        } finally {
            // Closes the statement while the connection is still ours.
            $statement = null;
            $this->pool->put($pdo);
        }
    }

    private function transfer(int $from, int $to, int $amount, array $faults = []): string
    {
        /** @var PDOProxy $pdo */
        $pdo = $this->pool->get();
        try {
            $pdo->beginTransaction();
            $statement = $pdo->prepare('UPDATE users SET balance = balance + ? WHERE id = ?');
            $statement->execute([-$amount, $from]);
            if (isset($faults['hold_ms'])) {
                usleep(1000 * (int) $faults['hold_ms']);
            }
            if (isset($faults['fail'])) {
                throw new RuntimeException('the request asked for a failure');
            }
            $statement->execute([$amount, $to]);
            $pdo->commit();
            return 'ok';
        } catch (Throwable $error) {
            $pdo->rollBack();
            throw $error;
        } finally {
            $statement = null;
            $this->pool->put($pdo);
        }
    }
}

$options = getopt('', ['listen:', 'pool-size:', 'workers:', 'prepares:']);
$listen = parse_url("tcp://{$options['listen']}");
$workers = (int) $options['workers'];

// In base mode the workers accept for themselves, which is faster than going through a master process.
$server = new Server($listen['host'], $listen['port'], SWOOLE_BASE);
$server->set([
    'worker_num' => $workers,
    'hook_flags' => SWOOLE_HOOK_ALL,
    'backlog' => 4096,
    'enable_reuse_port' => true,
    'open_tcp_nodelay' => true,
    'http_compression' => false,
    'log_level' => SWOOLE_LOG_ERROR,
]);
$server->on('workerStart', function () use (&$app, $options, $workers) {
    $database = parse_url(getenv('DATABASE_URL'));
    $config = (new PDOConfig())
        ->withHost($database['host'])
        ->withPort($database['port'])
        ->withUsername($database['user'])
        ->withPassword($database['pass'])
        ->withDbname(basename($database['path']))
        ->withOptions([PDO::ATTR_EMULATE_PREPARES => $options['prepares'] === 'emulated']);
    // A pool belongs to one worker, so each gets its share.
    $size = intdiv((int) $options['pool-size'], $workers);
    $caches = null;
    if (getenv('REDIS_URL')) {
        $url = parse_url(getenv('REDIS_URL'));
        $login = (new RedisConfig())->withHost($url['host'])->withPort($url['port'])->withAuth($url['pass'] ?? '');
        $caches = new RedisPool($login, $size);
    }
    $app = new App(new PDOPool($config, $size), $caches);
});
$server->on('request', function (Request $request, Response $response) use (&$app) {
    $app->handle($request, $response);
});
$server->start();
