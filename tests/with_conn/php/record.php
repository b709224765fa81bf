<?php
// Writes the .json files beside it. They hold the output of PHP 8.2.37 (PDO, mysqlnd) on MariaDB 10.11.
// Usage: php record.php 'mysql:host=127.0.0.1;dbname=test;user=root;password=...'
$pdo = new PDO("$argv[1];charset=utf8mb4");
foreach (['kinds', 'edges'] as $table) {
    $pdo->exec(file_get_contents(__DIR__ . "/$table.sql"));
    foreach (['json' => false, 'strings.json' => true] as $suffix => $stringify) {
        $pdo->setAttribute(PDO::ATTR_STRINGIFY_FETCHES, $stringify);
        $rows = $pdo->query("SELECT * FROM $table ORDER BY id")->fetchAll(PDO::FETCH_ASSOC);
        file_put_contents(__DIR__ . "/$table.$suffix", json_encode($rows, JSON_THROW_ON_ERROR) . "\n");
    }
}
