-- Snowplow's e-commerce events, as Parquet or JSON with a column for each entity. A click does not
-- name its list's event, so it goes to the visitor's latest list that held the product, and that has
-- the click's list name if it gives one.
WITH events AS (
    SELECT event_id, domain_userid AS user_id, derived_tstamp::TIMESTAMPTZ AS timestamp,
        unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1 AS action,
        [product.id FOR product IN contexts_com_snowplowanalytics_snowplow_ecommerce_product_1] AS items
    FROM input
), lists AS (
    SELECT event_id AS request_id, user_id, timestamp, action.name AS surface, items
    FROM events WHERE action.type = 'list_view'
), slots AS (
    SELECT *, unnest(items) AS item_id FROM lists
), clicks AS (
    SELECT event_id, user_id, timestamp, action.name AS surface, items[1] AS item_id
    FROM events WHERE action.type = 'list_click'
)
SELECT 'impression' AS type, * FROM lists
UNION ALL BY NAME
SELECT 'click' AS type, arg_max(request_id, s.timestamp) AS request_id, c.item_id, c.timestamp
FROM clicks c JOIN slots s USING (user_id, item_id)
WHERE s.timestamp <= c.timestamp AND (c.surface = s.surface) IS NOT FALSE
GROUP BY c.event_id, c.item_id, c.timestamp
