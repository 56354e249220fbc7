from types import SimpleNamespace
DEFAULTS=dict(nu=20,nu0=5,tw=0.25,tb=1.0,main=0.5,eb=0.15,ew=0.02,enu=4,share=.1,extra=1.,wvar=1.,cal=1,ws=1.,fit=1,lin=1,hits=1,lift=1,anu=10.,amem=3000,vis=.8,fold=.4,hid=.8,steps=15)
K=SimpleNamespace(**DEFAULTS)
