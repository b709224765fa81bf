<?php
// Swoole's side of the HTTP workloads: answers an upload with its length, and echoes WebSocket messages.
// For a workload named tcp-*, it echoes packets that are framed by length.
// LISTEN_ADDRESS=HOST:PORT php server.php WORKLOAD
declare(strict_types=1);

use Swoole\Http\Request;
use Swoole\Http\Response;
use Swoole\WebSocket\Frame;
use Swoole\WebSocket\Server;

[$host, $port] = explode(':', getenv('LISTEN_ADDRESS'));
if (str_starts_with($argv[1], 'tcp-')) {
    $server = new Swoole\Server($host, (int) $port, SWOOLE_BASE);
    $server->set([
        'worker_num' => 1,
        'open_tcp_nodelay' => true,
        'open_length_check' => true,
        'package_length_type' => 'N',
        'package_length_offset' => 0,
        'package_body_offset' => 4,
    ]);
    $server->on('receive', fn (Swoole\Server $server, int $id, int $reactor, string $packet) => $server->send($id, $packet));
    $server->start();
    exit;
}
// With one worker, this mode is a single process.
$server = new Server($host, (int) $port, SWOOLE_BASE);
$server->set([
    'worker_num' => 1,
    'open_tcp_nodelay' => true,
    'http_compression' => false,
    // Swoole writes each upload to a file. This keeps it off the disk.
    'upload_tmp_dir' => '/dev/shm',
]);
$server->on('request', fn (Request $request, Response $response) => $response->end((string) $request->files['file']['size']));
$server->on('message', fn (Server $server, Frame $frame) => $server->push($frame->fd, $frame->data, $frame->opcode));
$server->start();
