-- Google Analytics 4, exported from BigQuery as JSON or Parquet. Its events have no id, so a list
-- is known by its visitor, place, time and items. Each click goes to the visitor's latest list that
-- held the item, and that has the click's item_list_id or item_list_name if it gives one.
WITH events AS (
    SELECT row_number() OVER () AS event, event_name, user_pseudo_id AS user_id,
        event_timestamp::BIGINT AS timestamp, to_json(items)::JSON[] AS items
    FROM input
    WHERE user_pseudo_id IS NOT NULL  -- without consent there is none, and no click could be joined
), products AS (
    SELECT * EXCLUDE item, item->>'item_id' AS item_id,
        nullif(item->>'item_list_id', '(not set)') AS list_id,
        nullif(item->>'item_list_name', '(not set)') AS list_name
    FROM (SELECT * EXCLUDE items, unnest(items) AS item, generate_subscripts(items, 1) AS slot FROM events)
), shown AS (  -- one event may hold several lists
    SELECT event, user_id, timestamp, list_id, coalesce(list_id, list_name) AS surface,
        any_value(list_name) AS list_name, list(item_id ORDER BY slot) AS items
    FROM products WHERE event_name = 'view_item_list' GROUP BY ALL
), lists AS (
    SELECT concat_ws('/', user_id, surface, timestamp, left(md5(items::TEXT), 8)) AS request_id, * FROM shown
), slots AS (
    SELECT *, unnest(items) AS item_id FROM lists
)
SELECT 'impression' AS type, request_id, user_id, timestamp, surface, items FROM lists
UNION ALL BY NAME
SELECT 'click' AS type, arg_max(request_id, s.timestamp) AS request_id, c.item_id, c.timestamp
FROM products c JOIN slots s USING (user_id, item_id)
WHERE event_name = 'select_item' AND s.timestamp <= c.timestamp
    AND coalesce(c.list_id = s.list_id, c.list_name = s.list_name, coalesce(c.list_id, c.list_name) IS NULL)
GROUP BY c.event, c.item_id, c.timestamp
