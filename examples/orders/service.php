<?php
// A shop's orders on Swoole. main.rs is its port, and says how to run both.

use Swoole\{Coroutine, Timer};
use Swoole\Database\{PDOConfig, PDOPool};
use Swoole\Http\{Request, Response, Server};
use function Swoole\Coroutine\batch;

class Refusal extends Exception {}

// The coroutine's connection, so that nested functions share one transaction.
function db() {
    global $pool;
    $context = Coroutine::getContext();
    if (!isset($context['db'])) {
        $db = $context['db'] = $pool->get();
        Coroutine::defer(fn () => $pool->put($db));
    }
    return $context['db'];
}

function sql(string $sql, array $params = []) {
    $statement = db()->prepare($sql);
    $statement->setFetchMode(PDO::FETCH_ASSOC);
    $statement->execute($params);
    return $statement;
}

function transaction(callable $body) {
    db()->beginTransaction();
    try {
        $result = $body();
        db()->commit();
        return $result;
    } catch (Throwable $error) {
        db()->rollBack();
        throw $error;
    }
}

function takeStock(string $sku, int $quantity): void {
    $update = sql('UPDATE products SET stock = stock - ? WHERE sku = ? AND stock >= ?', [$quantity, $sku, $quantity]);
    if ($update->rowCount() === 0) throw new Refusal("not enough $sku", 409);
}

function placeOrder(string $customer, array $items): int {
    return transaction(function () use ($customer, $items) {
        sql('INSERT INTO orders (customer) VALUES (?)', [$customer]);
        $id = (int) db()->lastInsertId();
        foreach ($items as $sku => $text) {
            if (!ctype_digit($text) || $text < 1) throw new Refusal("bad quantity of $sku", 422);
            takeStock($sku, $text);
            sql('INSERT INTO order_lines VALUES (?, ?, ?)', [$id, $sku, $text]);
        }
        return $id;
    });
}

function announceDelivery(string $csv): int {
    return transaction(function () use ($csv) {
        $lines = preg_split('/\r?\n/', trim($csv));
        foreach ($lines as $line) {
            if (!preg_match('/^([^,]*),(\d+)$/', $line, $match)) throw new Refusal("bad line: $line", 422);
            sql('INSERT INTO deliveries (sku, quantity) VALUES (?, ?)', [$match[1], $match[2]]);
        }
        return count($lines);
    });
}

function shelveDeliveries(): void {
    transaction(function () {
        foreach (sql('SELECT * FROM deliveries FOR UPDATE')->fetchAll() as $row) {
            sql('UPDATE products SET stock = stock + ? WHERE sku = ?', [$row['quantity'], $row['sku']]);
            sql('DELETE FROM deliveries WHERE id = ?', [$row['id']]);
        }
    });
}

function route(Request $request, Response $response): array {
    $customer = fn () => $request->cookie['customer'] ?? throw new Refusal('who are you?', 401);
    switch ("{$request->server['request_method']} {$request->server['request_uri']}") {
        case 'POST /customer':
            $name = $request->post['name'] ?? throw new Refusal('no name', 422);
            $response->cookie('customer', $name, path: '/', httponly: true);
            return [200, ['customer' => $name]];
        case 'POST /orders':
            $id = placeOrder($customer(), $request->post['items'] ?? throw new Refusal('no items', 422));
            $response->header('Location', "/order?id=$id");
            return [201, ['id' => $id]];
        case 'GET /order':
            $lines = sql('SELECT sku, quantity, quantity * price AS total FROM orders JOIN order_lines ON order_id = id
                JOIN products USING (sku) WHERE id = ? AND customer = ? ORDER BY sku', [$request->get['id'] ?? '', $customer()]);
            return [200, $lines->fetchAll() ?: throw new Refusal('no such order', 404)];
        case 'GET /overview':
            return [200, batch([
                'deliveries' => fn () => sql('SELECT COUNT(*) FROM deliveries')->fetchColumn(),
                'orders' => fn () => sql('SELECT * FROM orders ORDER BY id')->fetchAll(),
                'products' => fn () => sql('SELECT * FROM products ORDER BY sku')->fetchAll(),
            ])];
        case 'POST /deliveries':
            $file = $request->files['csv'] ?? throw new Refusal('no file', 422);
            return [202, ['file' => $file['name'], 'lines' => announceDelivery(file_get_contents($file['tmp_name']))]];
    }
    throw new Refusal('no such page', 404);
}

$server = new Server('127.0.0.1', (int) ($argv[1] ?? 9501));
$server->set(['worker_num' => 2, 'hook_flags' => SWOOLE_HOOK_ALL]);
$server->on('workerStart', function (Server $server, int $worker) {
    $url = parse_url(getenv('DATABASE_URL'));
    $GLOBALS['pool'] = new PDOPool((new PDOConfig)->withHost($url['host'])->withPort($url['port'] ?? 3306)
        ->withDbname(substr($url['path'], 1))->withUsername($url['user'])->withPassword($url['pass'] ?? ''), 8);
    if ($worker === 0) Timer::tick(200, 'shelveDeliveries');
});
$server->on('workerExit', fn () => Timer::clearAll());
$server->on('request', function (Request $request, Response $response) {
    try {
        [$status, $body] = route($request, $response);
    } catch (Refusal $refusal) {
        [$status, $body] = [$refusal->getCode(), ['error' => $refusal->getMessage()]];
    } catch (Throwable $error) {
        error_log($error->getMessage());
        [$status, $body] = [500, ['error' => 'internal error']];
    }
    $response->status($status);
    $response->header('Content-Type', 'application/json');
    $response->end(json_encode($body));
});
$server->start();
