<?php
// Sends each input to a real Swoole server, and prints what its handler saw.
// php -d extension=swoole tests/http/php/record.php > tests/http/php/recorded.json

$urlencoded = [
    'a=1&b=2', 'b=2&a=1', 'a=1&a=2', 'a=1&b=2&a=3', 'h', 'h=', 'a=b=c', '=x', '&&a=1&&', 'a=1;b=2',
    'a=x+y', 'a=x%20y', 'a=%2B', 'a=%zz', 'a=%', 'a=%4', 'a=%26%3D', 'a=%E2%82%AC', '%C3%A9=1', 'a=%00b', 'a%00b=1',
    'b[]=1&b[]=2', 'c[x][y]=3', 'c[x]=1&c[y]=2&c[x]=3', 'q[5]=a&q[]=b', 'q[5]=a&q[2]=b&q[]=c', 'q[-5]=a&q[]=b',
    'q[05]=a&q[]=b', 'q[1]=a&q[0]=b', 'q[0]=a&q[1]=b', 'q[x]=a&q[]=b', 'q[9223372036854775807]=a&q[]=b',
    'm=1&m[]=2', 'm[]=1&m=2', 'm[a]=1&m[a][b]=2', 'e%5B%5D=1&e%5B%5D=2', 'r[][a]=1&r[][b]=2', 'r[][]=1',
    'd.e=1', 'd+e=1', '+a=1', 'a+=1', 'a[b=1', 'a[b.c+d[e=1', 'a]=1', 'a[b]c=1', 'a[b][c=1', 'a[b]c[d]=1', 'a[[b]]=1',
    'a.b[c.d]=1', 'a[+]=1&a[+]=2', 'a[+b]=1', 'a[++]=1', '[a]=1', '[=1', '0=a&1=b', '7=a', '..Host-x=1&__Host-y=2',
];
$cookies = [
    'a=1; b=2', 'a=1;b=2', 'a=1; a=2', 'a=x%20y', 'a=x+y', 'a="quoted"', 'a', 'a=', '=x', 'a=1;; ;b=2', 'a=b=c',
    'a=1 ; b=2', 'a =1', 'l[]=1; l[]=2', 'n[x][y]=1', 'n[x]=1; n[x]=2', 'n[]=1; n=2', 'd.e=1', 'a%20b=1', 'a=1&b=2',
    'a=%E2%82%AC', '..Host-id=forged; __Host-id=real', '_[Secure-id=forged', "a=1\r\nCookie: b=2; a=3",
];

Co::set(['hook_flags' => SWOOLE_HOOK_TCP]);
Co\run(function () use ($urlencoded, $cookies) {
    $server = new Co\Http\Server('127.0.0.1', 0);
    $server->handle('/', function ($request, $response) {
        $fields = $request->{substr($request->server['request_uri'], 1)} ?: new stdClass();
        $response->end(json_encode($fields, JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES));
    });
    go(fn() => $server->start());
    $send = function (string $line, string $headers = '', string $body = '') use ($server) {
        $socket = stream_socket_client("tcp://127.0.0.1:$server->port");
        fwrite($socket, "$line HTTP/1.1\r\nConnection: close\r\n{$headers}Content-Length: " . strlen($body) . "\r\n\r\n$body");
        return explode("\r\n\r\n", stream_get_contents($socket), 2)[1];
    };
    $recorded = ['swoole' => SWOOLE_VERSION, 'php' => PHP_VERSION];
    foreach ($urlencoded as $input) {
        $recorded['query'][$input] = $send("GET /get?$input");
        $recorded['form'][$input] = $send('POST /post', "Content-Type: application/x-www-form-urlencoded\r\n", $input);
    }
    foreach ($cookies as $input) {
        $recorded['cookies'][$input] = $send('GET /cookie', "Cookie: $input\r\n");
    }
    $server->shutdown();
    echo json_encode($recorded, JSON_PRETTY_PRINT | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES), "\n";
});
