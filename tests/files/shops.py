"""One synthetic shop, in the layouts that four tools export. The mug is on sale; the cap is not."""

_CHART = "\n".join(f'<tr><td class=""size"">{size}</td></tr>' for size in range(60))

SHOPS = {
    "shopify.csv": f"""\
Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Value,Variant Price,Variant SKU,Status
mug,Mug,"<table>
{_CHART}
</table>",Kiln,Cups,"gift, clay",true,Small,9.50,'0012345678905,active
mug,,,,,,,Large,12.00,'0012345678912,
mug,,,,,,,,,,
cap,Cap,<p>Wool.</p>,Loom,Hats,wool,false,Default Title,19.00,,draft
""",
    "woocommerce.csv": """\
\ufeffID,Type,SKU,Name,Published,"In stock?","Regular price",Categories,Tags,Parent
11,simple,mug,Mug,1,1,9.5,"Home > Cups\\, mugs, Sale","gift, clay",
12,variable,cap,Cap,-1,1,,Hats,wool,
13,"variation, virtual",cap-s,"Cap - S",1,1,19,,,cap
""",
    "magento.csv": """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price
mug,,simple,"Shop/Cups,Shop/Sale",Mug,1,"Catalog, Search",9.500000
mug,de,simple,,Becher,2,,
cap-s,,simple,,Cap-S,1,"Not Visible Individually",19.000000
cap,,configurable,Shop/Hats,Cap,2,"Catalog, Search",
""",
    "merchant.tsv": """\
id\ttitle\tbrand\tprice\tavailability
mug\t"Dune” mug\tKiln\t9.50 USD\tin_stock
cap\tCap, 22"\tLoom\t1019.00 USD\tout_of_stock
""",
}
