-- Google Analytics 4, exported from BigQuery as JSON or Parquet. Its events have no id, so a list
-- is known by its visitor, place and time, and each click goes to the latest that held the item.
WITH events AS (
    SELECT event_name, user_pseudo_id AS user_id, event_timestamp::BIGINT AS timestamp,
        items[1].item_list_id AS surface, [item.item_id FOR item IN items] AS items
    FROM input
), lists AS (
    SELECT concat_ws('/', user_id, surface, timestamp) AS request_id, * EXCLUDE event_name
    FROM events WHERE event_name = 'view_item_list'
), slots AS (
    SELECT request_id, user_id, timestamp, unnest(items) AS item_id FROM lists
), clicks AS (
    SELECT user_id, timestamp, items[1] AS item_id FROM events WHERE event_name = 'select_item'
)
SELECT 'impression' AS type, * FROM lists
UNION ALL BY NAME
SELECT 'click' AS type, request_id, item_id, clicks.timestamp
FROM clicks ASOF JOIN slots USING (user_id, item_id, timestamp)
