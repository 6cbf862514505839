# Gaussian priors of the zone model's coefficients. Fitting computes the maximum a posteriori
# estimate under them. storage/contracts/zone_features.py defines the terms.

# [mean, standard deviation] for all labels. An entry under `labels` overrides the mean.
prominence:
  unnamed: [-0.2, 0.2]
  has_article: [0.1, 0.15]
  fame: [0, 0.12]
  is_attraction: [0, 0.2]
  is_area: [0.1, 0.15]
  size: [0.15, 0.12]
  has_brand: [0, 0.15]
  is_listed: [0, 0.15]
  thinness: [0, 0.2]
  stands_in: [0, 0.2]
gate:
  constant: [2.5, 0.7]
  distance_m: [-0.03, 0.012]
  crowded_m: [-0.003, 0.004]
  setback_m: [-0.04, 0.015]
  door_m: [-0.005, 0.008]
  access_m: [-0.005, 0.008]
  overshoot_m: [-0.02, 0.015]
  at_end: [-0.7, 0.5]
  frontage: [1.0, 1.0]
  on_access_link: [0.8, 0.5]
  on_its_street: [0.8, 0.5]
  on_other_street: [-0.5, 0.4]
  cut_off: [-4, 1]
  middle_m: [0, 0.005]
  extent: [0, 0.3]
  inside: [0.3, 0.6]
  side_road: [-0.3, 0.5]
  service_m: [0, 0.015]
  on_its_site: [0.8, 0.8]
  at_its_back: [-0.8, 0.8]
  small_setback_m: [0, 0.003]
  thin_m: [0, 0.005]
odds:
  constant: [2.0, 2.0]
  evidence: [3.0, 0.7]
  shortness: [0.3, 0.4]
  motorway: [-1, 0.7]
  tunnel: [-2, 0.7]
  bridge: [-0.5, 0.7]
  main_road: [0, 0.3]
  service_road: [0, 0.3]
  slow_street: [0, 0.4]
  major_road: [0, 0.3]
  parking_aisle: [0, 0.5]
  alley: [0, 0.5]
  off_road: [0, 0.7]
  run: [0, 0.15]
  run_both_ways: [0, 0.15]
  run_signals: [0, 0.15]
  thinness: [0, 0.2]
# Standard deviation of every term that is not listed above, such as the POI densities.
default_std: 0.09
# Standard deviation of the logarithm of a subtype's weight.
log_weight_std: 0.25
# A custom label has the same wide prior for the weight of every subtype. Such a label depends
# mainly on distance, so the means and standard deviations of the other terms are scaled down.
custom_label:
  weight: [0.01, 2.0]
  gate: {constant: [2.5, 1.4], distance_m: [-0.03, 0.024], middle_m: [-0.02, 0.02], cut_off: [-4, 1]}
  other_term_scale: 0.35

# A weight of 1 means that one such POI beside the road gives a positive. The default weight is 0.
labels:
  shopping_zone:
    odds: {constant: 0.5, main_road: 0.4, run: 0.2, run_both_ways: 0.2, run_signals: 0.1}
    prominence: {thinness: 0.3, stands_in: 0.4}
    gate: {small_setback_m: -0.04}
    weights: {
      mall: 0.45, department_store: 0.45, market: 0.25, retail_area: 0.05, retail_park: 0.15,
      large_store: 0.2, diy_store: 0.15, supermarket: 0.15,
      clothes_shop: 0.1, shoe_shop: 0.1, jeweller: 0.09, cosmetics_shop: 0.1, optician: 0.09,
      electronics_shop: 0.09, book_shop: 0.09, sports_shop: 0.08, gift_shop: 0.07, home_shop: 0.08,
      discount_shop: 0.1, hardware_shop: 0.07, florist: 0.06, other_shop: 0.06, food_shop: 0.07,
      drinks_shop: 0.06, bakery: 0.06, pharmacy: 0.07, convenience_store: 0.05, kiosk: 0.04,
      hairdresser: 0.025, service_shop: 0.025, bank: 0.03, post_office: 0.03, cafe: 0.012,
      fast_food: 0.012, restaurant: 0.008, bar: 0.005, notable_market: 0.35, wholesaler: 0.05,
      retail_building: 0.015, large_retail_building: 0.06, commercial_building: 0.005,
      commercial_area: 0.01, pedestrian_street: 0.01, cinema: 0.02,
    }
  tourist_zone:
    odds:
      {evidence: 2.5, fame_150m: 0.15, fame_400m: 0.15, hotels_400m: 0.2, hotels_1200m: 0.2,
       everyday_150m: -0.3, everyday_400m: -0.2, places_1200m: -0.1}
    prominence: {has_article: 0.2, fame: 0.5, is_attraction: 0.5, unnamed: -0.7, size: 0.2,
                 is_listed: 0.2, thinness: 0.2}
    gate: {distance_m: -0.02, setback_m: -0.03}
    weights: {
      zoo_or_theme_park: 0.5, cathedral: 0.25, castle: 0.2, museum: 0.12, notable_museum: 0.18,
      swimming_pool: 0.03, notable_park: 0.07, notable_church: 0.05, local_museum: 0.07,
      attraction: 0.08, cable_car_station: 0.3, ski_lift: 0.2, heritage_railway: 0.2, monument: 0.06,
      manor: 0.04, square: 0.04, place_of_worship: 0.015, gift_shop: 0.03, hotel: 0.015,
      guest_house: 0.008, memorial_or_artwork: 0.018, plaque_or_artwork: 0.008, ruins: 0.1,
      gallery: 0.025, viewpoint: 0.05, tourist_office: 0.12, theatre: 0.04, casino: 0.08,
      historic_building: 0.025, marina_or_beach: 0.06, beach: 0.1, park: 0.008, market: 0.05,
      city_hall: 0.04, town_hall: 0.02, seat_of_government: 0.02, minor_pier: 0.1,
      ferry_terminal: 0.03, former_military: 0.03, restaurant: 0.004, cafe: 0.004, bar: 0.003,
      notable_temple: 0.12, temple_or_mosque: 0.02, religious_building: 0.015, opera_house: 0.1,
      notable_gallery: 0.07, notable_theatre: 0.07, notable_library: 0.05, notable_venue: 0.05,
      notable_market: 0.12, landmark: 0.025, old_town: 0.1, pedestrian_street: 0.01,
      public_building: 0.005,
    }
  public_station:
    odds: {constant: 0, places_400m: 0.2, places_1200m: 0.1}
    weights: {
      rail_station: 1.4, rail_halt: 1.2, light_rail_halt: 0.9, tramway_halt: 0.2,
      metro_station: 0.8, bus_station: 0.5, bus_terminal: 0.9, bus_depot: 0.15,
      other_station: 0.3, air_terminal: 1.0, station_building: 0.7,
      station_entrance: 0.8, ferry_terminal: 0.6, heritage_railway: 0.6, minor_pier: 0.15,
      cable_car_station: 0.08, airfield: 0.03, tram_stop: 0.02, bus_stop: 0.015, taxi_rank: 0.02,
      parking: 0.015,
    }
  motor_service_area:
    odds: {motorway: 0, shops_150m: -0.2, sights_400m: -0.2}
    weights: {
      fuel: 1.5, motorway_services: 1.0, rest_area: 0.8, car_wash: 0.3, car_repair: 0.3,
      car_parts: 0.3, vehicle_dealer: 0.28, private_fuel: 0.05, boat_fuel: 0.03, car_rental: 0.02,
      charging_station: 0.02,
    }
  security_zone:
    prominence: {is_area: 0.2, has_article: 0.2}
    weights: {
      police: 0.9, prison: 0.9, courthouse: 0.9, border_post: 1.0, seat_of_government: 0.7,
      military: 0.6, embassy: 0.35, embassy_premises: 0.8, consulate_premises: 0.5,
      city_hall: 0.35, consulate: 0.2, police_post: 0.4,
      military_range: 0.15, military_office: 0.15, honorary_consul: 0.06, town_hall: 0.08,
      public_office: 0.06, public_building: 0.04, former_military: 0.03, castle: 0.02,
    }
