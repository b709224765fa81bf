<?php
// What the scripts here share. To record one on Swoole: php NAME.php > NAME.out
use Swoole\Coroutine\Client;
use Swoole\Server;

const BY_LENGTH = ['open_length_check' => true, 'package_length_type' => 'N', 'package_length_offset' => 0, 'package_body_offset' => 4];
const BY_LINE = ['open_eof_split' => true, 'package_eof' => "\r\n"];

/// Runs `$script` in a coroutine of the only worker, and then stops the server.
function serve(array $settings, array $callbacks, callable $script): void
{
    $server = new Server('127.0.0.1', 0, SWOOLE_BASE);
    $server->set($settings + ['worker_num' => 1, 'log_file' => '/dev/null', 'log_level' => SWOOLE_LOG_NONE]);
    foreach ($callbacks + ['receive' => fn () => null] as $event => $callback) {
        $server->on($event, $callback);
    }
    $server->on('workerStart', function (Server $server) use ($script) {
        if (!$server->taskworker) {
            go(function () use ($server, $script) {
                Co::sleep(0.05);
                $script($server);
                $server->shutdown();
            });
        }
    });
    $server->start();
}

function connect(Server $server, array $settings = []): Client
{
    $client = new Client(SWOOLE_SOCK_TCP);
    $client->set($settings + ['open_tcp_nodelay' => true]);
    $client->connect('127.0.0.1', $server->port, 10);
    return $client;
}

function say(string $line): void
{
    echo $line, "\n";
}

function truth(mixed $value): string
{
    return $value ? 'true' : 'false';
}

function with_length(string $body): string
{
    return pack('N', strlen($body)) . $body;
}
