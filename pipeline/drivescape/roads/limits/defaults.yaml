# Default speed limits, which apply without a sign, by ISO 3166 country code and road type.
# docs/limits.md defines the road types. Values use OSM syntax: km/h, "30 mph", "walk" or "none".
# `hgv` and `bus` contain the limits for those vehicles, which apply regardless of signs.
# The main source is https://wiki.openstreetmap.org/wiki/Default_speed_limits (October 2023). If a limit
# depends on something that a profile does not define, such as a coach's certificate, the higher one is used.
# US and CA have no national defaults, so their entries are values that are common among their states.
AD: {living_street: 20, urban: 50, rural: 90, motorroad: 120, motorway: 120}
AL: {urban: 40, rural: 80, motorway: 110, hgv: {rural: 70, motorway: 90}, bus: {rural: 70, motorway: 90}}
AR: {residential: 40, urban: 60, rural: 110, motorroad: 120, motorway: 130,
     hgv: {rural: 80, motorway: 80}, bus: {rural: 90, motorway: 100}}
AT: {living_street: walk, bicycle_road: 30, urban: 50, rural: 100, motorway: 130,
     hgv: {rural: 70, motorroad: 80, motorway: 80}, bus: {rural: 80, motorroad: 100, motorway: 100}}
AU: {urban: 50, rural: 100, motorway: 100, hgv: {rural: 100, motorway: 100}, bus: {rural: 100, motorway: 100}}
BA: {living_street: walk, urban: 50, rural: 80, motorroad: 100, motorway: 130,
     hgv: {rural: 80, motorway: 80}, bus: {rural: 80, motorway: 100}}
# A position determines only the country, so this entry has the highest of the regional limits.
BE: {living_street: 20, bicycle_road: 30, urban: 50, rural: 90, dual: 120, motorway: 120,
     hgv: {dual: 90, motorway: 90}, bus: {dual: 90, motorway: 100}}
BE-BRU: {urban: 30, rural: 70}
BE-VLG: {rural: 70}
BG: {living_street: 20, urban: 50, rural: 90, motorroad: 120, motorway: 140,
     hgv: {rural: 80, motorroad: 90, motorway: 100}, bus: {rural: 80, motorroad: 90, motorway: 100}}
BR: {residential: 30, urban: 60, rural: 100, dual: 110, motorway: 110,
     hgv: {rural: 90, motorway: 90}, bus: {rural: 90, motorway: 90}}
BY: {living_street: 20, urban: 60, rural: 90, motorway: 110, hgv: {rural: 70, motorway: 90}, bus: {motorway: 90}}
CA: {urban: 50, rural: 80, motorway: 100}
CH: {living_street: 20, urban: 50, rural: 80, motorroad: 100, motorway: 120,
     hgv: {rural: 80, motorway: 80}, bus: {motorway: 100}}
CL: {urban: 50, rural: 100, dual: 120, motorway: 120, hgv: {rural: 90, motorway: 90}}
CN: {residential: 30, urban: 50, rural: 70, motorway: 120, hgv: {motorway: 100}, bus: {motorway: 100}}
CO: {residential: 30, urban: 50, rural: 90, motorway: 120, bus: {rural: 80, motorway: 80}}
CZ: {living_street: 20, bicycle_road: 30, urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 80, motorway: 80}}
DE: {living_street: walk, bicycle_road: 30, urban: 50, rural: 100, motorway: none,
     hgv: {rural: 80; 60 @ weight>7.5, motorway: 80}, bus: {rural: 80, motorway: 100}}
DK: {living_street: 15, bicycle_road: 30, urban: 50, rural: 80, motorway: 130,
     hgv: {rural: 80, motorway: 80}, bus: {rural: 80, motorway: 100}}
EE: {living_street: 20, urban: 50, rural: 90}
ES: {living_street: 20, residential: 30, urban: 50, rural: 90, motorway: 120,
     hgv: {rural: 80, motorway: 90}, bus: {motorway: 100}}
FI: {living_street: 20, urban: 50, rural: 80, motorway: 120, hgv: {rural: 80, motorway: 80}, bus: {motorway: 100}}
FR: {living_street: 20, urban: 50, rural: 80, dual: 110, motorway: 130,
     hgv: {rural: 80, dual: 90; 80 @ weight>12, motorway: 90}, bus: {dual: 100, motorway: 100}}
GB: {urban: 30 mph, rural: 60 mph, dual: 70 mph, motorway: 70 mph,
     hgv: {rural: 50 mph, dual: 60 mph, motorway: 70 mph; 60 mph @ weight>7.5},
     bus: {rural: 50 mph, dual: 60 mph, motorway: 70 mph; 60 mph @ length>12}}
GR: {urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 80, motorway: 85}, bus: {rural: 80, motorroad: 90, motorway: 100}}
HR: {living_street: walk, urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 80, motorway: 90}, bus: {rural: 80, motorway: 100}}
HU: {living_street: 20, bicycle_road: 30, urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 70, motorway: 80}, bus: {rural: 70, motorway: 100}}
ID: {residential: 30, urban: 50, rural: 80, motorway: 100}
IE: {urban: 50, rural: 80, dual: 100, motorway: 120, hgv: {rural: 80, motorway: 90}, bus: {rural: 80, dual: 100, motorway: 100}}
IL: {living_street: 30, urban: 50, rural: 80, dual: 90, motorway: 110, hgv: {rural: 80, motorway: 80}, bus: {motorway: 100}}
IM: {living_street: 20 mph, urban: 30 mph, rural: none, hgv: {rural: 50 mph; 40 mph @ weight>7.5}, bus: {rural: 40 mph}}
IN: {urban: 70, rural: 70, dual: 100, motorway: 120, bus: {rural: 60, dual: 90, motorway: 100}}
IS: {living_street: 10, urban: 50, rural: 90}
IT: {urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 80; 70 @ weight>12, motorway: 100; 80 @ weight>12}, bus: {rural: 80, motorway: 100}}
JP: {urban: 60, rural: 60, motorway: 100, hgv: {motorway: 90}}
KG: {urban: 60, rural: 90, motorway: 110, hgv: {rural: 70, motorway: 90}, bus: {rural: 70, motorway: 90}}
KR: {urban: 50, rural: 60, dual: 80, motorway: 100}
KZ: {living_street: 20, urban: 60, rural: 110, motorway: 140, hgv: {rural: 70, motorway: 90}, bus: {rural: 70, motorway: 90}}
LI: {urban: 50, rural: 80}
LT: {living_street: 20, urban: 50, rural: 90, motorroad: 120, motorway: 130,
     hgv: {rural: 80, motorroad: 90, motorway: 90}, bus: {rural: 80, motorroad: 90, motorway: 100}}
LU: {living_street: 20, bicycle_road: 30, urban: 50, rural: 90, motorway: 130,
     hgv: {rural: 90; 75 @ weight>7.5, motorway: 90}, bus: {rural: 75, motorway: 90}}
LV: {living_street: 20, urban: 50, rural: 90, motorroad: 110, hgv: {rural: 90; 80 @ weight>7.5, motorroad: 90}}
MC: {urban: 50, rural: 50}
MD: {living_street: 20, urban: 50, rural: 90, motorroad: 110, hgv: {rural: 70, motorroad: 90}, bus: {rural: 70, motorroad: 90}}
MK: {urban: 50, rural: 90, motorroad: 110, motorway: 130, bus: {rural: 80, motorway: 100}}
MT: {urban: 50, rural: 80, bus: {rural: 60}}
MX: {residential: 30, urban: 50, rural: 80, motorway: 110, bus: {motorway: 95}}
NL: {living_street: 15, urban: 50, rural: 80, motorroad: 100, motorway: 130,
     hgv: {rural: 80, motorway: 80}, bus: {rural: 80, motorroad: 100, motorway: 100}}
"NO": {living_street: walk, urban: 50, rural: 80, motorway: 110, hgv: {rural: 80, motorway: 80}}
NZ: {living_street: 10, urban: 50, rural: 100, motorway: 100, hgv: {rural: 90, motorway: 90}}
PE: {residential: 40, urban: 60, rural: 100, motorway: 100, hgv: {rural: 80, motorway: 80}, bus: {rural: 90, motorway: 90}}
PL: {living_street: 20, urban: 50, rural: 90, dual: 100, motorroad: 120, motorway: 140,
     hgv: {rural: 70, dual: 80, motorway: 80}, bus: {rural: 70, dual: 80, motorroad: 100, motorway: 100}}
PT: {living_street: 20, urban: 50, rural: 90, motorroad: 100, motorway: 120,
     hgv: {rural: 80; 70 @ trailer, motorway: 90; 80 @ trailer}, bus: {rural: 80, motorroad: 90, motorway: 100}}
RO: {living_street: 20, urban: 50, rural: 90, motorroad: 100, motorway: 130,
     hgv: {rural: 80; 70 @ weight>7.5, motorroad: 90; 80 @ weight>7.5, motorway: 110; 90 @ weight>7.5}}
RS: {living_street: 10, urban: 50, rural: 80, motorroad: 100, motorway: 130,
     hgv: {rural: 80; 70 @ weight>7.5, motorway: 100; 90 @ weight>7.5}, bus: {rural: 80, motorway: 100}}
RU: {living_street: 20, bicycle_road: 20, urban: 60, rural: 90, motorway: 110,
     hgv: {rural: 70, motorway: 90}, bus: {rural: 70, motorway: 90}}
SE: {living_street: walk, bicycle_road: 30, urban: 50, rural: 70, motorway: 110,
     hgv: {rural: 90; 80 @ trailer, motorway: 90; 80 @ trailer}, bus: {motorway: 100}}
SG: {urban: 50, rural: 50}
SI: {living_street: 10, urban: 50, rural: 90, motorroad: 110, motorway: 130,
     hgv: {rural: 80, motorroad: 90, motorway: 90}, bus: {rural: 80, motorway: 100}}
SK: {living_street: 20, urban: 50, rural: 90, motorroad: 130, motorway: 130,
     hgv: {rural: 90, motorway: 90}, bus: {motorroad: 100, motorway: 100}}
TR: {urban: 50, rural: 90, dual: 110, motorway: 120,
     hgv: {rural: 80, dual: 85, motorway: 90}, bus: {rural: 80, dual: 90, motorway: 100}}
TW: {residential: 30, urban: 50, rural: 50}
UA: {living_street: 20, urban: 50, rural: 90, dual: 110, motorway: 130, bus: {rural: 90, motorway: 90}}
US: {residential: 25 mph, urban: 35 mph, rural: 55 mph, dual: 65 mph, motorway: 70 mph}
ZA: {urban: 60, rural: 100, motorway: 120, hgv: {rural: 100; 80 @ weight>9, motorway: 120; 80 @ weight>9}, bus: {motorway: 100}}
