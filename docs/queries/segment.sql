-- Segment's e-commerce events. A `list_id` names a place, not one showing of a list, so each
-- click goes to the visitor's latest list that held the product.
WITH events AS (
    SELECT event, messageId, anonymousId AS user_id, timestamp::TIMESTAMPTZ AS timestamp,
        to_json(properties) AS properties
    FROM input
), lists AS (
    SELECT messageId AS request_id, user_id, timestamp, properties->>'list_id' AS surface,
        properties->>'$.products[*].product_id' AS items
    FROM events WHERE event = 'Product List Viewed'
), slots AS (
    SELECT request_id, user_id, timestamp, unnest(items) AS item_id FROM lists
), clicks AS (
    SELECT user_id, timestamp, properties->>'product_id' AS item_id
    FROM events WHERE event = 'Product Clicked'
)
SELECT 'impression' AS type, * FROM lists
UNION ALL BY NAME
SELECT 'click' AS type, request_id, item_id, clicks.timestamp
FROM clicks ASOF JOIN slots USING (user_id, item_id, timestamp)
