CREATE TABLE hits (
    host LowCardinality(String),
    event LowCardinality(String),
    process LowCardinality(String),
    image LowCardinality(String),
    function String,
    hits UInt64,
    weight UInt64
) ENGINE = MergeTree ORDER BY (event, process, function, host);

INSERT INTO hits
SELECT replaceRegexpOne(_file, '\\.csv$', ''), event, process, image, function, hits, weight
FROM file('csv/*.csv', CSVWithNames,
    'event String, process String, image String, function String, hits UInt64, weight UInt64');

-- Where does the fleet's time go?
SELECT event, function, sum(hits) AS samples, uniqExact(host) AS hosts,
    round(100 * sum(weight) / sum(sum(weight)) OVER (PARTITION BY event), 1) AS percent
FROM hits GROUP BY event, function ORDER BY samples DESC LIMIT 2;

-- Which hosts are the busiest?
SELECT host, sum(hits) AS samples FROM hits GROUP BY host ORDER BY samples DESC LIMIT 2;
