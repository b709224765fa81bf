CREATE TABLE IF NOT EXISTS users (
    id INT PRIMARY KEY,
    name VARCHAR(64) NOT NULL,
    email VARCHAR(128) NOT NULL,
    balance INT NOT NULL
)
WITH RECURSIVE hundred (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM hundred WHERE n < 99),
    ids (id) AS (SELECT high.n * 100 + low.n + 1 FROM hundred high, hundred low)
SELECT id, CONCAT('user', id) AS name, CONCAT('user', id, '@example.com') AS email, 1000 AS balance
FROM ids
ORDER BY id
