# Rules for the subtypes of the POI categories, applied in order. A POI whose category or current
# subtype is in `parents` takes the subtype if it has any of `tags`, if its footprint is at least
# `min_area_m2`, or if its name or English name contains any of `words`. `words` are ignored if a
# key in `unless_tagged` has a specific value. `words` and `tags` are regular expressions. The words
# are common nouns, never proper names.
subtypes:
  # Transport
  heritage_railway: {parents: [rail_station], tags: [usage=tourism, "station=(preserved|monorail)"]}
  metro_station:
    parents: [rail_station, other_station]
    tags: [subway=yes, location=underground, tunnel=yes, "(layer|level)=-.*"]
  rail_halt: {parents: [rail_station], tags: [railway=halt]}
  light_rail_halt: {parents: [rail_halt], tags: [light_rail=yes, tram=yes, station=light_rail]}
  # A railway=halt that is only a point on a tramway, with no mapped station, resembles a tram stop.
  tramway_halt: {parents: [light_rail_halt], tags: ["public_transport=(stop_position|platform)"]}
  # Kerbside stops, depots and ticket offices are often tagged as bus stations.
  bus_depot:
    parents: [bus_station]
    tags: ["access=(private|no)", landuse=depot]
    words: [depot, dépôt, garage, patio, cochera, parqueadero, betriebshof, депо, автопарк, 調度, 调度, 車庫, 営業所, 차고지, डेपो, आगार, مرآب]
  bus_terminal:
    parents: [bus_station]
    min_area_m2: 400
    words:
      - "terminal|terminus|station|estaci|estaç|stazion|rodovi|gare|bahnhof|\\bzob\\b|otogar|interchange"
      - "transit cent|bus stand|bus park|вокзал|станци|ターミナル|バスセンター|[轉转][運运]|客[運运]|[車车總总]站|터미널|สถานี|ขนส่ง|bến xe|محطة|پایانه|תחנה|बस अड्डा|स्थानक"
  minor_pier: {parents: [ferry_terminal], words: [tour, cruise, sightseeing, excursion, rundfahrt, экскурс, прогул, 遊覧, 觀光, 观光, 유람]}
  ski_lift: {parents: [cable_car_station], words: ["^TS", "^TK", telesi, telesqu, teleski, télési, téléski, lift, sessel, リフト]}

  # Motoring
  private_fuel: {parents: [fuel], tags: ["access=(private|no)"], words: [marine fuel, fuel dock, boat, bootstank, avgas]}

  # Public authority
  former_military: {parents: [military, prison], tags: ["historic=.*", "tourism=.*", "military=(bunker|trench)"]}
  military_range: {parents: [military], tags: ["military=(range|danger_area|training_area)"]}
  military_office:
    parents: [military]
    tags: [military=office]
    words: [recruit, cadet, career, reclutam, военкомат, 募集, 招募, 병무]
  police_post:
    parents: [police]
    tags: ["police=(offices|checkpoint|storage|car_pound|booth|koban|box|post)", "building=(hut|kiosk|guardhouse|gatehouse)"]
    unless_tagged: [police]
    words:
      - "posten|community|kiosk|\\bbox\\b|booth|\\b(out)?post\\b|caseta|garita|puesto|módulo|\\bcai\\b|cabine|ordnungsamt"
      - "parking|fourrière|impound|\\bguard\\b|security|seguridad|segurança|vigilan|campus|koban|chow?ke?[iy]|\\bbeat\\b|\\bpos\\b|satpam"
      - "участков|опорн|охран|交番|駐在所|警備|守衛|[駐驻]警|警[衛卫]|警[務务][室站]|[崗岗]亭|保安|치안센터|초소|ป้อม|ตู้ยาม|चौकी|ফাঁড়ি|نقطة|کیوسک"
  border_post:
    parents: [public_office, public_building]
    unless_tagged: [government]
    words: [port of entry, customs, aduana, douane, dogana, zollamt, alfândega, gümrük, таможн, 税関, "海[關关]", 세관, ศุลกากร, جمارك]
  honorary_consul:
    parents: [consulate, embassy]
    # A mission on an upper floor is only an office, regardless of its rank.
    tags: [".*=honorary_consul.*", "(level|addr:floor)=([2-9]|[1-9][0-9]).*"]
    words: [honor, onorari, почётн, почетн, kunnia, visa, визов, "名[誉譽]", 명예, فخري]
  consulate:
    parents: [embassy]
    words: [consul, konsul, consol, konsolos, консул, προξεν, "[領领]事", 영사, กงสุล, قنصل, کنسول, קונסול, वाणिज्य]
  embassy_premises: {parents: [embassy], min_area_m2: 1}
  consulate_premises: {parents: [consulate], min_area_m2: 1}
  courthouse:
    parents: [public_office, public_building]
    tags: ["government=(judiciary|justice|court)"]
    unless_tagged: [government]
    words:
      - "\\bcourts?\\b|courthouse|gericht\\b|tribunal|juzgado|justice|justicia|justiça|fórum|oikeus|qorti|adliye|pengadilan|mahkam|tòa án"
      - "(^| )суд( |$)|δικαστ|法院|裁判所|법원|^ศาล(จังหวัด|แขวง|ฎีกา|แพ่ง|อาญา)|محكمة|دادگاه|בית ה?משפט|न्यायालय|আদালত"
  police:
    parents: [public_office, public_building]
    tags: [government=police]
    unless_tagged: [government]
    words:
      - "police|polizei|polic[ií]a|polícia|polizia|polisi|emniyet|sheriff|gendarm|công an"
      - "полици|мвд|фсб|αστυνομ|警察|公安|경찰|ตำรวจ|شرطة|پلیس|משטר|पुलिस|पोलीस|পুলিশ"
  seat_of_government:
    parents: [public_office, town_hall, attraction, historic_building, castle, public_building, landmark]
    tags: ["government=(ministry|parliament|legislative|presidency|prime_minister|executive|cabinet)", building=parliament]
    unless_tagged: [government]
    words:
      - "^ministry|^minist[eèé]ri?[oe]|ministerium|ministeriö|departementet|bakanlığı|kementerian|министерств|правительств|υπουργε"
      - "parl[ie]?ament(o|s?gebäude)?$|(houses? of parliament|parliament (house|building))|landtag|bundestag|senate$|capitol$|national assembly"
      - "^regierung|staatskanzlei|^govern(ment)?( |$)|^gobierno|^gobernaci|prefecture|préfecture|prefettura|presidential palace"
      - "palacio (de gobierno|nacional|legislativo)|palácio do governo|^congres+o |asamblea legislativa|assembleia legislativa|meclis|vidhan"
      - "federal (building|reserve)|законодательн|парламент|βουλή|議事堂|[県都府道]庁|[總总][統统]府|立法院|省人民政府|국회|청사$|รัฐสภา|กระทรวง|ทำเนียบ"
      - "^وزار[ةت]|برلمان|مجلس (النواب|الشعب|شورا)|הכנסת|मंत्रालय|संसद|विधान|সচিবালয়"
  city_hall:
    parents: [town_hall]
    tags: ["townhall:type=city"]
    min_area_m2: 2000
    words: [city hall, alcaldía mayor, palacio municipal, büyükşehir, balai kota, мэрия, 市役所, 市政府, 市人民政府, 시청, ศาลากลาง]

  # Retail
  retail_park: {parents: [retail_area], min_area_m2: 15000}
  large_store:
    parents: [home_shop, hardware_shop, electronics_shop, sports_shop, clothes_shop, discount_shop, other_shop]
    min_area_m2: 1000
  diy_store: {parents: [hardware_shop], tags: [shop=doityourself]}
  large_retail_building: {parents: [retail_building], min_area_m2: 2000}
  wholesaler: {parents: [supermarket], tags: [shop=wholesale]}
  notable_market: {parents: [market], tags: &notable ["wikipedia=.*", tourism=attraction]}

  # Sights
  swimming_pool: {parents: [zoo_or_theme_park], tags: [leisure=water_park]}
  notable_museum: {parents: [museum], tags: ["wiki(data|pedia)=.*", "heritage=.*"]}
  notable_park: {parents: [park], tags: *notable}
  notable_church: {parents: [place_of_worship, religious_building], tags: *notable}
  local_museum: {parents: [museum, notable_museum], tags: [museum=local], words: [heimat, dorfmuseum, ortsmuseum, краеведч, 郷土]}
  manor: {parents: [castle], tags: ["historic=manor", "castle_type=manor"]}
  # The principal place of worship of any religion.
  cathedral:
    parents: [place_of_worship, notable_church, religious_building]
    words:
      - "cathedral|cathédral|catedral|cattedral|kathedral|katedral|katidral|basilica|basílica|basilika|\\bdom\\b|duomo|^sé |münster$|minster$"
      - "abbey|собор|лавра|domkirk|tuomiokirk|καθεδρικ|grand mosque|great mosque|grande mosquée|ulu cami|masjid (raya|agung|negara)"
      - "الجامع الكبير|المسجد الكبير|大聖堂|主教座堂|대성당|神宮$|大社$|วรมหาวิหาร"
  notable_temple:
    parents: [notable_church]
    tags: &other_faiths ["religion=(buddhist|hindu|shinto|taoist|jain|sikh|muslim|confucian|chinese_folk)", "building=(temple|mosque|shrine|pagoda)"]
  temple_or_mosque: {parents: [place_of_worship], tags: *other_faiths}
  opera_house:
    parents: [gallery]
    tags: ["theatre:genre=(opera|ballet|philharmonic)", "building=(opera.*|theatre|concert_hall)"]
    words: ["[oó]p[eé]r(a|n?haus|$)", philharm, filarm, concert hall, konzerthaus, опер, филармон, "[劇剧]院", "音[樂乐][廳厅]", オペラ, 오페라, أوبرا]
  notable_gallery: {parents: [gallery], tags: *notable}
  notable_theatre: {parents: [theatre], tags: *notable}
  notable_library: {parents: [community_centre], tags: *notable}
  notable_venue: {parents: [event_venue], tags: *notable}
  plaque_or_artwork: {parents: [memorial_or_artwork], tags: [tourism=artwork]}
  beach: {parents: [marina_or_beach], tags: [leisure=beach_resort, natural=beach]}

# The weight of one POI of each subtype in each group. "*" is the default for other subtypes.
groups:
  shops: {
    mall: 4, large_store: 1, wholesaler: 1, notable_market: 2,
    diy_store: 1, department_store: 4, market: 2, supermarket: 1, clothes_shop: 1, shoe_shop: 1,
    jeweller: 1, cosmetics_shop: 1, optician: 1, electronics_shop: 1, book_shop: 1, sports_shop: 1,
    gift_shop: 1, home_shop: 1, discount_shop: 1, other_shop: 0.7, hardware_shop: 0.7, florist: 0.7,
    food_shop: 0.7, drinks_shop: 0.7, bakery: 0.7, pharmacy: 0.7, convenience_store: 0.5, kiosk: 0.5,
  }
  sights: {
    zoo_or_theme_park: 1, museum: 1, castle: 1, cathedral: 1, attraction: 1, tourist_office: 1,
    notable_museum: 1, monument: 0.5, viewpoint: 0.3, ruins: 0.3, historic_building: 0.3, gallery: 0.3, theatre: 0.3,
    opera_house: 0.3, notable_gallery: 0.3, notable_theatre: 0.3,
    gift_shop: 0.3, square: 0.2, memorial_or_artwork: 0.1, plaque_or_artwork: 0.1,
  }
  hotels: {hotel: 1, guest_house: 0.5}
  food: {restaurant: 1, cafe: 1, bar: 1, fast_food: 0.5}
  everyday: {
    hairdresser: 1, office: 1, doctor: 1, school: 1, service_shop: 1, supermarket: 1, workshop: 1,
    convenience_store: 1, community_centre: 1, university: 1, sports_centre: 1,
    wholesaler: 1, notable_library: 1,
  }
  fame: {
    zoo_or_theme_park: 1, museum: 1, castle: 1, cathedral: 1, attraction: 1, monument: 1, ruins: 1,
    historic_building: 1, place_of_worship: 1, theatre: 1, square: 1, park: 1, market: 1, city_hall: 1,
    memorial_or_artwork: 1, plaque_or_artwork: 1, casino: 1, notable_museum: 1, notable_park: 1,
    notable_church: 1, notable_temple: 1, temple_or_mosque: 1, notable_theatre: 1, notable_market: 1,
  }
  places: {
    "*": 1, parking: 0, bus_stop: 0, port: 0, logistics: 0, factory: 0, industrial_area: 0, other_station: 0,
    public_building: 0, religious_building: 0, old_town: 0, landmark: 0, pedestrian_street: 0,
    retail_building: 0, large_retail_building: 0, commercial_building: 0, commercial_area: 0,
    traffic_signals: 0, crossing: 0,
  }
  # Proxies for shops: POIs that indicate a shopping street and are mapped before its shops.
  stand_ins: {
    restaurant: 1, cafe: 1, bar: 0.7, fast_food: 1, bank: 1.5, post_office: 1, cinema: 1, retail_area: 1,
    retail_park: 2, large_retail_building: 2, retail_building: 0.7, commercial_building: 0.3, commercial_area: 0.3,
  }
  walking: {pedestrian_street: 1, square: 1}
  industry: {industrial_area: 2, factory: 1, logistics: 1, port: 2, car_repair: 0.5, wholesaler: 1, workshop: 0.5}
  # Road points are counted too, by their `kind` column.
  signals: {traffic_signals: 1, crossing: 0.25}
  # Small shops are mapped last. On a complete map their count is about the sum of `anchors`.
  small_shops: {
    clothes_shop: 1, shoe_shop: 1, jeweller: 1, cosmetics_shop: 1, optician: 1, electronics_shop: 1, book_shop: 1,
    sports_shop: 1, gift_shop: 1, home_shop: 1, discount_shop: 1, other_shop: 1, hardware_shop: 1, florist: 1,
    food_shop: 1, drinks_shop: 1, bakery: 1, kiosk: 1, hairdresser: 1, service_shop: 1,
  }
  anchors: {
    supermarket: 2.5, bank: 2.5, pharmacy: 2.5, fuel: 2.5, post_office: 2.5, school: 0.8, place_of_worship: 0.8,
    notable_church: 0.8, temple_or_mosque: 0.4, convenience_store: 0.8, restaurant: 0.55, cafe: 0.55, bar: 0.55,
    fast_food: 0.55, traffic_signals: 0.08,
  }
  # A map that has a fraction f of the small shops has f ** exponent of the POIs of each subtype.
  dropout_exponent: {
    "*": 0.15, clothes_shop: 1, shoe_shop: 1, jeweller: 1, cosmetics_shop: 1, optician: 1, electronics_shop: 1,
    book_shop: 0.8, sports_shop: 0.8, gift_shop: 1, home_shop: 1, discount_shop: 1, other_shop: 1, hardware_shop: 1,
    florist: 1, food_shop: 1, drinks_shop: 0.8, bakery: 0.8, kiosk: 1, hairdresser: 1, service_shop: 1,
    convenience_store: 0.7, pharmacy: 0.6, office: 1, workshop: 1, doctor: 1, gallery: 0.8, plaque_or_artwork: 0.8,
    memorial_or_artwork: 0.6, car_repair: 0.6, car_parts: 0.6, restaurant: 0.55, cafe: 0.5, bar: 0.5, fast_food: 0.5,
    bank: 0.35, hotel: 0.35, guest_house: 0.6, supermarket: 0.3, large_store: 0.4, diy_store: 0.4, landmark: 0.5,
    retail_building: 0.6, commercial_building: 0.5, large_retail_building: 0.4, retail_area: 0.4,
  }
