<?php
// Posts each form to PHP's own server, and prints what the script saw. In the output each character is one byte.
// php tests/http/php/forms.php > tests/http/php/forms.json

if (PHP_SAPI === 'cli-server') {
    $files = [];
    foreach ($_FILES as $field => $file) {
        if ($file['error'] === UPLOAD_ERR_OK) {
            $files[] = [$field, $file['full_path'], $file['type'], file_get_contents($file['tmp_name'])];
        }
    }
    exit(serialize(['fields' => $_POST, 'files' => $files]));
}

const MULTIPART = 'multipart/form-data; boundary=';
const URLENCODED = 'application/x-www-form-urlencoded';

/** Each part is its header lines and its data. */
function body(string $boundary, array $parts, string $end = "--\r\n"): string
{
    return implode(array_map(fn($part) => "--$boundary\r\n$part[0]\r\n\r\n$part[1]\r\n", $parts)) . "--$boundary$end";
}

function part(string $parameters, string $data = 'data', string ...$headers): array
{
    return [implode("\r\n", ["Content-Disposition: form-data; $parameters", ...$headers]), $data];
}

function form(string $boundary, array ...$parts): array
{
    return [MULTIPART . $boundary, body(trim($boundary, '"'), $parts)];
}

$text = 'Content-Type: text/plain';
$binary = 'Content-Type: application/octet-stream';
$two = [part('name="a"', '1'), part('name="f"; filename="a.txt"', 'data', $text)];
$cases = [
    'curl' => form('------------------------d74496d66958873e', ...$two),
    'curl, old escapes' => form('B', part('name="f"; filename="say \"hi\" \\\\ there.txt"')),
    'curl, attachment' => form('B', ['Content-Disposition: attachment; name="f"; filename="a.txt"', 'data']),
    'Chrome' => form(
        '----WebKitFormBoundary7MA4YWxkTrZu0gW',
        part('name="note"', "two\r\nlines"),
        part('name="f"; filename="报表 %22x%22; 100%.csv"', "a,b\r\n", 'Content-Type: text/csv'),
        part('name="unused"; filename=""', '', $binary),
        part('name="blob"; filename="blob"', "\x00\xff\r\n--\r\n", $binary),
    ),
    'Firefox' => form('----geckoformboundary5b1a3c', part('name="f"; filename="it\'s a\b.txt"', 'data', $text)),
    'Internet Explorer' => form('---------------------------7e1', part('name="f"; filename="C:\Users\me\a.txt"')),
    'a page in GBK' => form('B', part('name="subject"', "\xb2\xe2\xca\xd4"), part("name=\"f\"; filename=\"\xb1\xa8.csv\"")),
    'Java, URLConnection' => form('===1700000000===', ...$two),
    'Java, a stray empty line' => [MULTIPART . 'B', "--B\r\n{$two[1][0]}\r\n\r\ndata\r\n\r\n--B--\r\n"],
    'Java, Apache' => [
        MULTIPART . 'x_Y-z; charset=ISO-8859-1',
        body('x_Y-z', [
            part('name="a"', '1', "$text; charset=UTF-8", 'Content-Transfer-Encoding: 8bit'),
            part("name=\"f\"; filename=\"caf\xe9.pdf\"", 'data', $binary, 'Content-Transfer-Encoding: binary'),
        ]),
    ],
    'Java, Spring' => [
        'multipart/form-data;charset=UTF-8;boundary=k3X',
        body('k3X', [part('name="f"; filename="=?UTF-8?Q?=C3=A9.txt?="; filename*=UTF-8\'\'%C3%A9.txt', 'data', $text)]),
    ],
    'Java, OkHttp' => form('0f8f-4b', part('name="f"; filename="a.txt"', 'data', "$text; charset=utf-8", 'Content-Length: 4')),
    'Java, Jersey' => form('Boundary_1_2', ["$text\r\nContent-Disposition: form-data; filename=\"a.txt\"; "
        . 'modification-date="Tue, 05 Jan 2027 10:00:00 GMT"; size=4; name="f"', 'data']),
    'Java, JavaMail' => form('"----=_Part_0_1.2"', part("name=\"f\";\r\n\tfilename=\"a.txt\"")),
    'Android' => form('*****', part('name="f";filename="a.txt"')),
    '.NET' => form(
        '"8b3e0c1f-5d"',
        ["$text; charset=utf-8\r\nContent-Disposition: form-data; name=a", '1'],
        part("name=f; filename=a.txt; filename*=utf-8''a.txt"),
        part("name=g; filename=\"=?utf-8?B?w6kudHh0?=\"; filename*=utf-8''%C3%A9.txt"),
    ),
    '.NET, WebClient' => [MULTIPART . '-----8d', "\r\n" . body('-----8d', $two, "\r\n")],
    'Python, requests' => form('a3f1c2', part('name="a"', '1'), part('name="f"; filename="é.txt"')),
    'Python, aiohttp' => form('a3f1c2', ["$text\r\nContent-Disposition: form-data; name=\"f\"; filename=\"%C3%A9.txt\"", 'data']),
    'Python, email' => [
        MULTIPART . '"===============12=="',
        str_replace("\r\n", "\n", "MIME-Version: 1.0\r\n\r\n" . body('===============12==', $two)),
    ],

    'filename* first' => form('B', part("name=\"f\"; filename*=utf-8''a.txt; filename=\"a.txt\"")),
    'filename in the name' => form('B', part('name="new filename"; filename="a.txt"')),
    'parameters in the name' => form('B', part('name="a; filename=b"'), part('filename="name=x; y.txt"; name="f"')),
    'capitals' => [
        'Multipart/Form-Data; BOUNDARY=B',
        body('B', [["CONTENT-DISPOSITION: Form-Data; NAME=\"f\"; FileName=\"A.txt\"\r\ncontent-type: Text/Plain", 'data']]),
    ],
    'single quotes' => form('B', part("name='f'; filename='a; b.txt'")),
    'spaces' => form('B', ['Content-Disposition:form-data ;  name= "f" ;filename=a.txt ;', 'data']),
    'an open quote' => form('B', part('name="f"; filename="a.txt')),
    'repeats' => form('B', part('name="a"; name="b"', '1', 'Content-Disposition: form-data; name="c"')),
    'no disposition type' => form('B', ['Content-Disposition: name="a"', '1']),
    'a part without a disposition' => form('B', [$text, 'x'], ...$two),
    'a header that is no token' => form('B', part('name="a"', '1', 'Content Type: x')),
    'an empty type' => form('B', part('name="f"; filename="a.txt"', 'data', 'Content-Type: ')),
    'empty values' => form('B', part('name="a"', ''), part('name=""'), part('name="f"; filename="empty"', '')),
    'brackets' => form('B', part('name="l[]"', '1'), part('name="l[]"', '2'), part('name="a.b[c d]"', 'x+y%20')),

    'a slash in the boundary' => form('a/b+c', ...$two),
    'punctuation in the boundary' => form("a:b=(c)?'d", ...$two),
    'a space in the boundary' => form('a b', ...$two),
    'separators in the boundary' => form('"a;b,c"', ...$two),
    'a long boundary' => form(str_repeat('x', 200), ...$two),
    'spaces around the boundary' => ['multipart/form-data ; boundary =B', body('B', $two)],
    'a comma before the boundary' => ['multipart/form-data, boundary=B', body('B', $two)],
    'a space before the boundary' => ['multipart/form-data boundary=B', body('B', $two)],
    'an empty charset' => ['multipart/form-data; charset=; boundary=B;', body('B', $two)],
    'multipart twice' => ['multipart/form-data, multipart/form-data; boundary=B', body('B', $two)],
    'multipart twice, with boundaries' => [MULTIPART . 'B, ' . MULTIPART . 'B', body('B', $two)],
    'multipart on two lines' => ["multipart/form-data\r\nContent-Type: " . MULTIPART . 'B', body('B', $two)],
    'no final dashes' => [MULTIPART . 'B', body('B', $two, "\r\n")],
    'no final dashes or line end' => [MULTIPART . 'B', body('B', $two, '')],
    'no final line end' => [MULTIPART . 'B', body('B', $two, '--')],
    'no final boundary after a field' => [MULTIPART . 'B', "--B\r\n{$two[0][0]}\r\n\r\n1"],
    'text before and after' => [MULTIPART . 'B', "before\r\n" . body('B', $two) . 'after'],
    'a final boundary after each part' => [MULTIPART . 'B', body('B', [$two[0]]) . body('B', [$two[1]])],
    'a boundary twice' => [MULTIPART . 'B', "--B\r\n" . body('B', $two)],
    'no parts' => form('B'),
    'no body' => [MULTIPART . 'B', ''],

    'urlencoded twice' => [URLENCODED . ', ' . URLENCODED, 'a=1'],
    'urlencoded and JSON' => [URLENCODED . ',application/json', 'a=1'],
    'urlencoded with an empty charset' => [URLENCODED . '; charset=;', 'a=1'],
    'urlencoded with no semicolon' => [URLENCODED . ' charset=UTF-8', 'a=1'],
    'urlencoded in GBK' => [URLENCODED . '; charset=GBK', "subject=%B2%E2%CA%D4&raw=\xb2\xe2&%B2%E2=1&%CA%D4=2&l[]=%B2"],
];

function characters(mixed $bytes): mixed
{
    if (!is_array($bytes)) {
        return mb_convert_encoding($bytes, 'UTF-8', 'ISO-8859-1');
    }
    return array_combine(array_map('characters', array_keys($bytes)), array_map('characters', $bytes));
}

$server = proc_open([PHP_BINARY, '-S', '127.0.0.1:0', __FILE__], [2 => ['pipe', 'w']], $pipes);
preg_match('/127\.0\.0\.1:\d+/', fgets($pipes[2]), $address);
$lines = [];
foreach ($cases as $name => [$type, $body]) {
    $socket = stream_socket_client("tcp://$address[0]");
    fwrite($socket, "POST / HTTP/1.0\r\nContent-Type: $type\r\nContent-Length: " . strlen($body) . "\r\n\r\n$body");
    $seen = unserialize(explode("\r\n\r\n", stream_get_contents($socket), 2)[1]);
    $lines[] = json_encode(characters(['case' => $name, 'type' => $type, 'body' => $body] + $seen), JSON_UNESCAPED_SLASHES);
}
proc_terminate($server);
echo '{"php": "', PHP_VERSION, "\", \"cases\": [\n", implode(",\n", $lines), "\n]}\n";
