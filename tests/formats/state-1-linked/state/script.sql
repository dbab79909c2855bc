CREATE TABLE t (k TEXT, y INT);
CREATE STREAM s (ts INT, k TEXT, x INT, WATERMARK FOR ts AS ts);
SELECT window_end, k, sum(x) AS total FROM TUMBLE(s, ts, 10) GROUP BY ALL;
SELECT count(*) AS n FROM t;
SELECT ts, y, y FROM s JOIN t USING (k) WHERE x = 0;
