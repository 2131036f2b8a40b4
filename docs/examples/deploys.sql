CREATE TABLE cpu (
    host LowCardinality(String),
    time DateTime('UTC'),
    build LowCardinality(String),
    function LowCardinality(String),
    weight UInt64
) ENGINE = SummingMergeTree ORDER BY (build, function, host, time);

-- A file is one row. In the tools' profiles, a location's or function's id is its position from 1.
INSERT INTO cpu
WITH
    files AS (SELECT * FROM file('fleet/*/*.pb.gz', ProtobufSingle)),
    numbered AS (
        SELECT *,
            indexOf(strings, 'host') - 1 AS host_key,
            indexOf(types.name, default_type) AS weight_column,
            arrayMap(inlined -> inlined[-1], locations_lines_function) AS function_of_location,
            arrayFirst(it -> basename(strings[it.path + 1]) = {program:String}, mappings) AS program
        FROM files),
    summed AS (
        SELECT *, arrayReduce('sumMap',
            [arrayMap(it -> function_of_location[it.stack[1]], samples)],
            [arrayMap(it -> it.values[weight_column], samples)]) AS sums
        FROM numbered WHERE program.build_id > 0),
    named AS (
        SELECT
            strings[arrayFirst(it -> it.key = host_key, samples[1].labels).text + 1] AS host,
            intDiv(time_nanos, 1000000000) AS time,
            strings[program.build_id + 1] AS build,
            arrayMap(id -> if(id = 0, '[unknown]', strings[functions_name[id] + 1]), sums.1) AS names,
            sums.2 AS weights
        FROM summed)
SELECT host, time, build, function, weight FROM named ARRAY JOIN names AS function, weights AS weight
SETTINGS format_schema = 'profile.proto:Profile';

-- Which function's share of the time grew between the last two builds to be deployed?
WITH
    deploys AS (SELECT build, sum(weight) AS total FROM cpu GROUP BY build ORDER BY min(time) DESC LIMIT 2),
    (SELECT groupArray((build, total)) FROM deploys) AS last
SELECT function,
    round(100 * sumIf(weight, build = last[2].1) / last[2].2, 1) AS percent_before,
    round(100 * sumIf(weight, build = last[1].1) / last[1].2, 1) AS percent_after,
    uniqExactIf(host, build = last[1].1) AS hosts,
    minIf(time, build = last[1].1) AS since
FROM cpu GROUP BY function ORDER BY percent_after - percent_before DESC LIMIT 3;
