# Gaussian priors of the classifiers that are fitted on surveys, in the format of priors.yaml.
# Their means give a smoothed count of the POIs around the window's midpoint. There are few cities,
# so most terms are held close to 0: with wider priors, the ranking in held-out cities is worse.
prominence:
  thinness: [0, 0.12]
  stands_in: [0, 0.12]
gate:
  # The sum of `distance_m` and `middle_m` is the distance from the window's midpoint.
  constant: [4, 0.5]
  distance_m: [-0.05, 0.008]
  middle_m: [-0.05, 0.008]
  crowded_m: [0, 0.001]
  setback_m: [0, 0.004]
  door_m: [0, 0.001]
  access_m: [0, 0.001]
  overshoot_m: [0, 0.001]
  service_m: [0, 0.001]
  small_setback_m: [0, 0.001]
  thin_m: [0, 0.003]
  cut_off: [-4, 0.1]
odds:
  constant: [0, 3]
  evidence: [1.5, 0.4]
  # Surveys select roads by distance, so they cannot show that these have no access to a zone.
  motorway: [-6, 0.01]
  tunnel: [-6, 0.01]
  bridge: [-1, 0.1]
  # Surveys omit service roads. An alley is behind its shops, and a parking aisle in front of them.
  service_road: [-1, 0.01]
  alley: [-1, 0.01]
  parking_aisle: [2, 0.01]
  main_road: [0, 0.25]
  slow_street: [0, 0.25]
  thinness: [0, 0.3]
  thin_main_road: [0, 0.25]
  thin_run: [0, 0.2]
  run: [0, 0.12]
  run_both_ways: [0, 0.12]
  shops_150m: [0, 0.15]
  shops_400m: [0, 0.1]
  stand_ins_150m: [0, 0.12]
  places_150m: [0, 0.1]
  hotels_400m: [0, 0.15]
  sights_400m: [0, 0.15]
default_std: 0.04
log_weight_std: 0.25

labels:
  shopping_zone:
    odds: {evidence: 1.2, shops_150m: 0.6, shops_400m: 0.25, stand_ins_150m: 0.2, places_150m: 0.15}
    weights: {
      mall: 0.2, department_store: 0.2, market: 0.15, notable_market: 0.15, large_store: 0.1,
      diy_store: 0.07, supermarket: 0.1, wholesaler: 0.05,
      clothes_shop: 0.1, shoe_shop: 0.1, jeweller: 0.1, cosmetics_shop: 0.1, optician: 0.1,
      electronics_shop: 0.1, book_shop: 0.1, sports_shop: 0.1, gift_shop: 0.1, home_shop: 0.08,
      discount_shop: 0.1, hardware_shop: 0.08, florist: 0.08, other_shop: 0.08, food_shop: 0.08,
      drinks_shop: 0.08, bakery: 0.08, pharmacy: 0.08, convenience_store: 0.07, kiosk: 0.06,
      hairdresser: 0.04, service_shop: 0.04, bank: 0.06, post_office: 0.04, cinema: 0.04,
      cafe: 0.04, fast_food: 0.04, restaurant: 0.04, bar: 0.03,
      retail_area: 0.02, retail_park: 0.02, retail_building: 0.01, large_retail_building: 0.02,
    }
  tourist_zone:
    prominence: {has_article: 0.1, fame: 0.2}
    gate: {constant: 3, distance_m: -0.03, middle_m: -0.03}
    odds: {evidence: 1, hotels_400m: 0.5, sights_400m: 0.3}
    weights: {
      zoo_or_theme_park: 0.3, cathedral: 0.15, castle: 0.15, museum: 0.2, notable_museum: 0.25,
      local_museum: 0.15, attraction: 0.1, monument: 0.1, tourist_office: 0.15, viewpoint: 0.04,
      hotel: 0.08, guest_house: 0.04, gift_shop: 0.02, notable_gallery: 0.1, notable_temple: 0.08,
      notable_church: 0.04, notable_theatre: 0.04, notable_market: 0.08, opera_house: 0.08,
      memorial_or_artwork: 0.015, ruins: 0.05, historic_building: 0.02, landmark: 0.02,
    }
  public_station:
    weights: {
      rail_station: 1, rail_halt: 1, metro_station: 1, light_rail_halt: 0.7, heritage_railway: 0.7,
      station_entrance: 1, station_building: 0.7, other_station: 0.3, bus_terminal: 0.5,
      bus_station: 0.4, ferry_terminal: 0.4, air_terminal: 0.7,
    }
  motor_service_area:
    weights: {
      fuel: 1, motorway_services: 1, rest_area: 0.5, car_wash: 0.15, car_repair: 0.15,
      car_parts: 0.15, vehicle_dealer: 0.15,
    }
  security_zone:
    weights: {
      police: 1, prison: 1, courthouse: 1, border_post: 1, embassy: 0.8, embassy_premises: 1,
      consulate: 0.6, consulate_premises: 0.8, police_post: 0.6, seat_of_government: 0.4,
      military: 0.4, city_hall: 0.3, honorary_consul: 0.3, public_office: 0.05,
    }

# The first component of a mixture follows the label classifier and decides most cases. The second
# ranks the roads on each side of the threshold. A larger weight or slope for the surveys improves
# the scores on surveys, and lowers those on the model-labelled sections.
mixtures:
  shopping_zone:
    - {weight: 0.45, constant: 0.25, label_slope: 3, survey_slope: 0.85}
    - {weight: 0.55, constant: -1.85, survey_slope: 0.5}
  tourist_zone:
    - {weight: 0.7, constant: -0.3, label_slope: 3, survey_slope: 1.1}
    - {weight: 0.3, survey_slope: 0.7}
  public_station: &site_mixture
    - {weight: 0.8, constant: 0.6, label_slope: 2}
    - {weight: 0.2, survey_slope: 0.7}
  motor_service_area: *site_mixture
  security_zone: *site_mixture
