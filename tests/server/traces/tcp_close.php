<?php
// What was sent before a close arrives, and nothing after it.
require __DIR__ . '/harness.inc';

$receive = function ($server, $id) {
    $server->send($id, "bye\r\n");
    say('close ' . truth($server->close($id)));
    say('send ' . truth($server->send($id, "more\r\n")));
    say('close again ' . truth($server->close($id)));
};
serve(BY_LINE, ['receive' => $receive], function ($server) {
    $client = connect($server, BY_LINE);
    $client->send("quit\r\n");
    while ($line = $client->recv()) {
        say('client got ' . trim($line));
    }
    say('client saw the end');
});
