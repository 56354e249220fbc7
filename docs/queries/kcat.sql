-- Dumps made by `kcat -C -J -e`, of topics that hold an app's own messages: here `shown`, with
-- `list` and `skus`, and `tapped`, with `list` and `sku`. Dumps of our own topics need no query.
SELECT CASE topic WHEN 'shown' THEN 'impression' ELSE 'click' END AS type,
    payload->>'list' AS request_id,
    payload->>'skus' AS items,
    payload->>'sku' AS item_id,
    ts AS timestamp
FROM input
WHERE topic IN ('shown', 'tapped') AND payload IS NOT NULL
