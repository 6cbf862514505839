# An object is assigned the first category that matches. An object that matches none is not a POI.
# docs/maps.md describes the format.

exclude:
  - shop=vacant|no|disused|closed
  - disused=yes
  - abandoned=yes historic!=* tourism!=*

keep_tags: [
  access, addr:floor, addr:street, admin_level, aerialway, aeroway, amenity, barrier, brand,
  building, building:levels, bus, castle_type, consulate, craft, diplomatic, embassy, fee, ferry,
  government, healthcare, heritage, highway, historic, industrial, landuse, layer, leisure, level,
  light_rail, location, man_made, military, motorcar, museum, name:en, office, operator, place,
  police, public_transport, railway, religion, seamark:type, shop, station, subway, theatre:genre,
  tourism, townhall:type, train, tram, tunnel, usage, waterway, wikidata, wikipedia,
  # The number of translated names indicates a POI's prominence.
  name:ar, name:de, name:es, name:fr, name:it, name:ja, name:ko, name:nl, name:pl, name:pt, name:ru,
  name:zh,
]

categories:
  # Public transport
  cable_car_station:
    rules: [aerialway=station, railway=station|halt station=funicular|miniature]
    merge_m: 40
  rail_station:
    rules:
      - railway=station|halt station!=subway
      - public_transport=station train=yes
      - public_transport=station light_rail=yes
    group: station
    merge_m: 250
  metro_station:
    rules: [railway=station|halt, public_transport=station subway=yes]
    group: station
    merge_m: 250
  station_building: {rules: [building=train_station amenity!=* shop!=* tourism!=*], group: station, merge_m: 150, part: building}
  station_entrance: {rules: [railway=subway_entrance|train_station_entrance], group: station, merge_m: 250, part: entrance}
  bus_station: {rules: [amenity=bus_station, public_transport=station bus=yes], merge_m: 100}
  ferry_terminal: {rules: [amenity=ferry_terminal, public_transport=station ferry=yes], merge_m: 100}
  air_terminal: {rules: [aeroway=terminal], merge_m: 100}
  airfield: {rules: [aeroway=aerodrome|heliport]}
  tram_stop: {rules: [railway=tram_stop], merge_m: 100}
  bus_stop: {rules: [highway=bus_stop], merge_m: 60}
  taxi_rank: {rules: [amenity=taxi]}

  # Motoring
  motorway_services: {rules: [highway=services], motorway_access: true}
  rest_area: {rules: [highway=rest_area], motorway_access: true}
  boat_fuel: {rules: [waterway=fuel, amenity=fuel seamark:type=*, amenity=fuel motorcar=no]}
  fuel: {rules: [amenity=fuel], merge_m: 30}
  car_wash: {rules: [amenity=car_wash]}
  car_repair: {rules: [shop=car_repair|truck_repair|motorcycle_repair, amenity=vehicle_inspection, craft=car_repair|car_painter]}
  car_parts: {rules: [shop=car_parts|tyres]}
  vehicle_dealer: {rules: [shop=car|motorcycle|truck|caravan|trailer]}
  car_rental: {rules: [amenity=car_rental|car_sharing]}
  charging_station: {rules: [amenity=charging_station]}
  parking: {rules: [amenity=parking access!=private|no parking!=lane|street_side|on_kerb|half_on_kerb]}

  # Public authority
  police: {rules: [amenity=police], merge_m: 30}
  prison: {rules: [amenity=prison], merge_m: 30}
  courthouse: {rules: [amenity=courthouse], merge_m: 30}
  border_post: {rules: [barrier=border_control, amenity=customs, government=customs|border_control], merge_m: 60}
  military:
    rules: [landuse=military, military=* military!=no|bunker|trench|danger_area historic!=*]
  consulate:
    rules: [office=diplomatic diplomatic=consulate|liaison|honorary_consulate, amenity=embassy diplomatic=consulate|honorary_consulate|consulate_general]
  embassy: {rules: [office=diplomatic, amenity=embassy]}
  seat_of_government: {rules: [government=ministry|parliament|legislative|presidency|prime_minister, amenity=parliament]}
  town_hall: {rules: [amenity=townhall]}
  public_office: {rules: [office=government|administrative, amenity=public_building, building=government amenity!=* tourism!=*]}
  fire_station: {rules: [amenity=fire_station]}

  # Tourist attractions
  zoo_or_theme_park: {rules: [tourism=zoo|aquarium|theme_park, leisure=water_park]}
  museum: {rules: [tourism=museum, amenity=planetarium]}
  castle: {rules: [historic=castle|palace|fort|manor|city_gate]}
  cathedral: {rules: [building=cathedral|basilica]}
  place_of_worship: {rules: [amenity=place_of_worship|monastery]}
  monument: {rules: [historic=monument]}
  ruins: {rules: [historic=ruins|archaeological_site]}
  gallery: {rules: [tourism=gallery, amenity=arts_centre]}
  viewpoint: {rules: [tourism=viewpoint]}
  tourist_office: {rules: [tourism=information information=office|visitor_centre]}
  theatre: {rules: [amenity=theatre|concert_hall|music_venue]}
  casino: {rules: [amenity=casino]}

  # Retail
  mall: {rules: [shop=mall|shopping_centre]}
  department_store: {rules: [shop=department_store]}
  market: {rules: [amenity=marketplace]}
  supermarket: {rules: [shop=supermarket|wholesale]}
  convenience_store: {rules: [shop=convenience|general|grocery]}
  kiosk: {rules: [shop=kiosk|newsagent|tobacco|lottery|e-cigarette|ticket]}
  bakery: {rules: [shop=bakery|pastry|confectionery|chocolate]}
  food_shop: {rules: [shop=butcher|greengrocer|deli|seafood|cheese|farm|health_food|tea|coffee|spices|frozen_food]}
  drinks_shop: {rules: [shop=alcohol|beverages|wine]}
  clothes_shop: {rules: [shop=clothes|boutique|fashion|baby_goods]}
  shoe_shop: {rules: [shop=shoes|bag|leather|fashion_accessories]}
  jeweller: {rules: [shop=jewelry|watches]}
  cosmetics_shop: {rules: [shop=cosmetics|perfumery|chemist]}
  optician: {rules: [shop=optician|hearing_aids|medical_supply]}
  electronics_shop: {rules: [shop=electronics|computer|mobile_phone|hifi|photo|camera|appliance|video_games|telecommunication]}
  book_shop: {rules: [shop=books|stationery|music|musical_instrument]}
  sports_shop: {rules: [shop=sports|outdoor|bicycle|toys|games]}
  gift_shop: {rules: [shop=gift|souvenir|art|craft|antiques]}
  home_shop: {rules: [shop=furniture|interior_decoration|houseware|kitchen|bed|carpet|lighting|fabric]}
  hardware_shop: {rules: [shop=doityourself|hardware|garden_centre|paint|trade|tiles|electrical]}
  florist: {rules: [shop=florist]}
  discount_shop: {rules: [shop=variety_store|second_hand|charity]}
  hairdresser: {rules: [shop=hairdresser|beauty|massage|tattoo]}
  service_shop:
    rules: [shop=laundry|dry_cleaning|tailor|copyshop|travel_agency|estate_agent|funeral_directors|bookmaker|pawnbroker|money_lender|storage_rental|locksmith|shoe_repair|pet_grooming]
  pharmacy: {rules: [amenity=pharmacy]}

  # Food and accommodation
  restaurant: {rules: [amenity=restaurant]}
  fast_food: {rules: [amenity=fast_food|food_court]}
  cafe: {rules: [amenity=cafe|ice_cream]}
  bar: {rules: [amenity=bar|pub|biergarten|nightclub]}
  hotel: {rules: [tourism=hotel|motel, leisure=resort]}
  guest_house: {rules: [tourism=guest_house|hostel|apartment|chalet|camp_site|caravan_site|alpine_hut]}
  other_shop: {rules: [shop=*]}

  # Local services
  bank: {rules: [amenity=bank|bureau_de_change]}
  post_office: {rules: [amenity=post_office]}
  hospital: {rules: [amenity=hospital]}
  doctor: {rules: [amenity=doctors|dentist|clinic|veterinary, healthcare=*]}
  school: {rules: [amenity=school|kindergarten|childcare]}
  university: {rules: [amenity=university|college]}
  community_centre: {rules: [amenity=library|community_centre|social_facility|nursing_home]}
  cinema: {rules: [amenity=cinema]}
  event_venue: {rules: [amenity=events_venue|conference_centre|exhibition_centre, leisure=stadium]}
  sports_centre: {rules: [leisure=sports_centre|fitness_centre|golf_course|ice_rink|bowling_alley]}

  # General categories, listed after the specific ones that they would otherwise shadow
  attraction: {rules: [tourism=attraction]}
  memorial_or_artwork: {rules: [historic=memorial memorial!=plaque|stolperstein|blue_plaque|bench, tourism=artwork]}
  historic_building: {rules: [historic=building|tower|church|ship|yes]}
  marina_or_beach: {rules: [leisure=marina|beach_resort, natural=beach name=*]}
  square: {rules: [place=square, highway=pedestrian area=yes name=*, highway=pedestrian type=multipolygon name=*]}
  park: {rules: [leisure=park, leisure=garden name=*]}
  office: {rules: [office=*]}
  workshop: {rules: [craft=*]}
  retail_area: {rules: [landuse=retail]}

  # Industry
  port: {rules: [landuse=port|harbour, industrial=port|shipyard, harbour=yes leisure!=*, man_made=container_terminal]}
  logistics:
    rules: [landuse=logistics|depot, industrial=logistics|warehouse|depot|distributor, amenity=post_depot, building=warehouse]
  factory: {rules: [man_made=works, building=industrial|factory|manufacture]}
  industrial_area: {rules: [landuse=industrial]}

  # Land use and building types, for areas where no business is mapped
  other_station: {rules: [public_transport=station, building=transportation name=* amenity!=*]}
  public_building: {rules: [building=public|civic|government name=*]}
  religious_building: {rules: [building=temple|mosque|shrine|pagoda|church|synagogue|monastery name=*, landuse=religious name=*]}
  old_town: {rules: [protect_class=22 name=*, historic=district]}
  landmark:
    rules:
      - wikipedia=* building=*
      - wikipedia=* man_made=bridge|tower|pier|obelisk|observatory
      - wikipedia=* amenity=fountain
      - wikipedia=* landuse=cemetery
      - heritage=1|2 name=*
      - historic=citywalls|aqueduct|tomb|temple|monastery|battlefield|heritage|house|mine name=*
      - man_made=lighthouse
  pedestrian_street: {rules: [highway=pedestrian]}
  retail_building: {rules: [building=retail|supermarket|shop|mall|kiosk]}
  commercial_building: {rules: [building=commercial]}
  commercial_area: {rules: [landuse=commercial]}

# For --places: other data sources' labels. Category names and the values in their rules are always recognised.
places: {
  train_station: rail_station, railway_station: rail_station, light_rail_station: rail_station,
  subway_station: metro_station, underground_station: metro_station, bus_terminal: bus_station,
  coach_station: bus_station, airport_terminal: air_terminal, airport: airfield, taxi_stand: taxi_rank,
  gas_station: fuel, petrol_station: fuel, fuel_station: fuel, filling_station: fuel, "gasoline_station*": fuel,
  truck_stop: motorway_services, rest_stop: rest_area, auto_repair: car_repair, "automotive_repair*": car_repair,
  "*auto_parts*": car_parts, "tire_*": car_parts, "*car_dealer*": vehicle_dealer, "automo*_dealer*": vehicle_dealer,
  "*charging_station": charging_station, car_park: parking, parking_lot: parking, parking_garage: parking,
  police_station: police, police_department: police, jail: prison, jail_and_prison: prison, court: courthouse,
  military_base: military, city_hall: town_hall, "*government_office*": public_office, government_building: public_office,
  amusement_park: zoo_or_theme_park, "*_museum": museum, art_gallery: gallery, theater: theatre, opera_house: theatre,
  tourist_attraction: attraction, landmark_and_historical_building: historic_building, historic_site: historic_building,
  church: place_of_worship, mosque: place_of_worship, synagogue: place_of_worship, temple: place_of_worship,
  "*_temple": place_of_worship, "*_church": place_of_worship, church_cathedral: place_of_worship, beach: marina_or_beach,
  shopping_mall: mall, shopping_center: mall, shopping_plaza: mall, "*_market": market, grocery_store: supermarket,
  grocery_or_supermarket: supermarket, liquor_store: drinks_shop, "*clothing*": clothes_shop, apparel: clothes_shop,
  shoe_store: shoe_shop, bookstore: book_shop, book_store: book_shop, "sporting_goods*": sports_shop,
  home_goods_store: home_shop, home_improvement_store: hardware_shop, flower_store: florist, drugstore: pharmacy,
  "*_salon": hairdresser, barber: hairdresser, hair_care: hairdresser, coffee_shop: cafe, fast_food_restaurant: fast_food,
  meal_takeaway: fast_food, limited_service_restaurants: fast_food, "*_restaurant*": restaurant, pizzeria: restaurant,
  night_club: bar, "*_bar": bar, lodging: hotel, accommodation: hotel, bed_and_breakfast: guest_house,
  bank_credit_union: bank, "*_school*": school, college_university: university, movie_theater: cinema,
  gym: sports_centre, warehouse: logistics, distribution_center: logistics, retail: other_shop,
  "*_store*": other_shop, "*_shop": other_shop,
}
