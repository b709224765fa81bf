CREATE TABLE products (
    sku VARCHAR(32) PRIMARY KEY,
    name VARCHAR(100) NOT NULL,
    price DECIMAL(8,2) NOT NULL,
    stock INT NOT NULL
) CHARSET utf8mb4;

CREATE TABLE orders (
    id INT AUTO_INCREMENT PRIMARY KEY,
    customer VARCHAR(100) NOT NULL
) CHARSET utf8mb4;

CREATE TABLE order_lines (
    order_id INT NOT NULL,
    sku VARCHAR(32) NOT NULL,
    quantity INT NOT NULL,
    PRIMARY KEY (order_id, sku)
) CHARSET utf8mb4;

CREATE TABLE deliveries (
    id INT AUTO_INCREMENT PRIMARY KEY,
    sku VARCHAR(32) NOT NULL,
    quantity INT NOT NULL
) CHARSET utf8mb4;

INSERT INTO products VALUES ('coffee', 'Café 1/2 kg', 7.50, 10), ('mug', 'Mug', 4.00, 2), ('tea', 'Tea', 3.60, 5);
