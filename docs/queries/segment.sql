-- Segment's e-commerce events. A `list_id` names a place, not one showing of a list, so each click
-- goes to the visitor's latest list that held the product, and that has its `list_id` if it gives one.
-- An event has an anonymousId, a userId or both, and either tells the visitor.
WITH events AS (
    SELECT event, messageId, timestamp::TIMESTAMPTZ AS timestamp, to_json(properties) AS properties,
        [to_json(input)->>'anonymousId', to_json(input)->>'userId'] AS ids
    FROM input
), lists AS (
    SELECT messageId AS request_id, ids, timestamp, properties->>'list_id' AS surface,
        properties->>'$.products[*].product_id' AS items
    FROM events WHERE event = 'Product List Viewed'
), slots AS (
    SELECT *, unnest(items) AS item_id FROM (SELECT *, unnest(ids) AS visitor FROM lists)
), clicks AS (
    SELECT messageId, unnest(ids) AS visitor, timestamp, properties->>'list_id' AS surface,
        properties->>'product_id' AS item_id
    FROM events WHERE event = 'Product Clicked'
)
SELECT 'impression' AS type, * EXCLUDE ids, coalesce(ids[1], ids[2]) AS user_id FROM lists
UNION ALL BY NAME
SELECT 'click' AS type, arg_max(request_id, s.timestamp) AS request_id, c.item_id, c.timestamp
FROM clicks c JOIN slots s USING (visitor, item_id)
WHERE s.timestamp <= c.timestamp AND (c.surface = s.surface) IS NOT FALSE
GROUP BY c.messageId, c.item_id, c.timestamp
