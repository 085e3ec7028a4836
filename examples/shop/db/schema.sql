CREATE TABLE orders (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    item   text NOT NULL DEFAULT 'teapot',
    placed timestamptz NOT NULL DEFAULT now()
);
