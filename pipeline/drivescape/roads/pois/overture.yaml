# The taxonomy's category for each of Overture's place categories, in its old and new vocabularies.
# Plurals are ignored, `store` equals `shop`, and `or` equals `and`. `*` is a wildcard.
# An exact label takes precedence over the patterns, of which the first match is used.
# A label that is not matched here is looked up in the taxonomy, which knows OSM's tag values.

categories:

# Exceptions to the patterns below
- (excluded): >
    online_shop wholesale_store *wholesale* iron_and_steel_store fertilizer_store avionics_shop *_delivery_service
    shopping_service personal_shopper pop_up_shop rental_kiosk food_truck* street_vendor csa_farm
    landmark_and_historical_building historic_site architecture apartment condominium building skyscraper tower
    campus_building educational_facility student_union university_housing low_income_housing
    bike_parking motorcycle_parking airport_lounge airport_shuttle mobile_clinic mobile_dent_repair mobile_home_*
    school_sport_* *_team *_league bar_crawl club_crawl holiday_market atv_recreation_park dog_park skate_park
    mountain_bike_park medical_transportation home_health_care personal_care_service ambulance_* drinking_fountain
    balloon_port glider_port gliderport seaplane_base ultralight_airport heliport market_stall housing_cooperative
    housing_or_property_service bartender makeup_artist marching_band musical_band_* band_orchestra_symphony
    farm crops_production grain_production orchards_production agricultural_production book_magazine_distribution
    after_school_program home_organization floral_designer pet_hospice
# Most entries of these are apartment blocks, and travellers' check-ins far from the airport.
- (excluded): accommodation airport
- workshop: machine_shop atelier artist_studio makerspace glass_blowing* brewery* distillery winery cidery coffee_roastery
- office: >
    *_law *_lawyer *_law_firm *_insurance health_insurance_office school_district_office board_of_education_office
    education_office religious_organization auto_company auto_broker car_broker automotive_consultant car_buyer
    auto_loan_provider automobile_registration_service medical_billing bulk_billing medical_service_organization
    medical_research_* *research_institute college_counseling career_counseling credit_and_debt_counseling
    political_party_office corporate_*office shared_office_space coworking_space mortgage_* tutoring_* test_preparation
    civil_examinations_academy driving_school traffic_school dui_school language_school

# Public transport. Operators, and categories of a whole mode of transport, are not stations.
# Most entries of `train_station` and `bus_station` in a city are tram and bus stops.
- other_station: train_station
- metro_station: metro_station light_rail_and_subway_station
- bus_stop: bus_station
- air_terminal: airport_terminal
- airfield: domestic_airport major_airport
- taxi_rank: taxi_rank taxi_stand

# Motoring
- fuel: gas_station truck_gas_station fueling_station
- boat_fuel: fuel_dock
- motorway_services: truck_stop
- rest_area: rest_area rest_stop
- charging_station: "*_charging_station"
- car_wash: car_wash auto_detailing
- car_repair: >
    automotive_service* automotive_repair automotive_wheel_* auto_body_shop auto_customization auto_electrical_repair
    auto_glass_service auto_restoration_service auto_security auto_upholstery car_window_tinting brake_service_*
    car_inspection car_stereo_installation diy_auto_shop emissions_inspection engine_repair_service exhaust_*
    hybrid_car_repair motorcycle_repair motorcycle_service *_vehicle_repair recreation_vehicle_service oil_change_station
    transmission_repair trailer_repair truck_repair* vehicle_wrap wheel_and_rim_repair windshield_* tire_repair_shop
- car_parts: >
    auto_parts_* automotive_parts_* *vehicle_parts_and_accessories vehicle_parts_store motorcycle_parts_store
    rv_parts_store truck_parts_* car_stereo_store motorcycle_gear motorsports_store tire_shop tire_dealer_and_repair
- vehicle_dealer: >
    automotive_dealer auto_dealer car_dealer used_*_dealer *vehicle_dealer motorcycle_dealer scooter_dealer
    trailer_dealer truck_dealer* golf_cart_dealer
- car_rental: >
    car_rental_* car_sharing vehicle_rental_service motorcycle_rental* rv_rental* trailer_rental* truck_rental*
- parking: parking parking_garage parking_lot park_and_ride

# Public authority
- police: police_department police_station
- prison: jail_and_prison juvenile_detention_center
- courthouse: courthouse
- military: military_base military_site
- embassy: embassy
- town_hall: town_hall
- fire_station: fire_department fire_station
- public_office: >
    *government_office government_department government_service department_of_* health_department housing_authority
    housing_authorities immigration_and_naturalization* national_security_service office_of_vital_records pension_office
    registry_office social_security_service tax_office unemployment_office law_enforcement armed_forces_branch
    military_office civic_center child_protection_service

# Tourist attractions
- zoo_or_theme_park: zoo petting_zoo aquarium amusement_park water_park
- museum: museum *_museum planetarium
- castle: castle palace fort
- place_of_worship: >
    *place_of_worship church_cathedral *_church *_temple temple mosque synagogue *_kingdom_hall shrine *_shrine convent
    monastery convents_and_monasteries zen_center hindu_ashram
- religious_building: religious_destination religious_landmark *pilgrimage_site
- historic_building: historic_mission historic_tower
- memorial_or_artwork: monument sculpture_statue street_art
- ruins: ruin
- landmark: lighthouse
- gallery: art_gallery
- viewpoint: lookout scenic_viewpoint
- tourist_office: visitor_center
- theatre: >
    theatre theatre_venue theaters_and_performance_venues performing_arts_venue amphitheater opera_and_ballet cabaret
    comedy_club dinner_theater music_venue topic_concert_venue jazz_and_blues*
- casino: casino
- marina_or_beach: marina beach
- square: plaza public_plaza
- park: park national_park state_park memorial_park botanical_garden garden sculpture_park

# Food and accommodation
- fast_food: >
    fast_food_restaurant food_court food_stand sandwich_shop doner_kebab empanadas friterie salad_bar acai_bowls
    casual_eatery canteen cafeteria
- restaurant: >
    restaurant *_restaurant brasserie bistro diner gastropub soul_food steakhouse supper_club tapas_bar pancake_house
    eat_and_drink food_and_drink
- cafe: >
    cafe *_cafe coffee_shop tea_room bubble_tea* smoothie_juice_bar milk_bar milkshake_bar kombucha* ice_cream_* gelato*
    frozen_yog* shaved_*_shop dessert dessert_shop non_alcoholic_beverage_venue
- hairdresser: >
    beauty_and_spa personal_or_beauty_service barber *_salon hair_color_bar hair_extensions hair_loss_center hair_removal
    hair_replacement hair_stylist laser_hair_removal blow_dry_* eyebrow_service eyelash_service foot_care massage
    massage_therapy spa *_spa permanent_makeup tattoo tattoo_and_piercing piercing body_art body_modification
    mehndi_henna scalp_micropigmentation sugaring threading_service waxing skin_care skin_care_and_makeup esthetician
    aesthetician spray_tanning tanning_bed acne_treatment teeth_whitening teeth_jewelry_service wig_hairpiece_service
    oxygen_bar
- bar: >
    bar *_bar bar_tabac pub irish_pub beer_garden lounge speakeasy dance_club salsa_club country_dance_hall karaoke
    karaoke_venue strip_club nightlife_venue alcoholic_beverage_venue wine_tasting_room
- hotel: hotel motel inn resort beach_resort ryokan
- guest_house: >
    lodging bed_and_breakfast cabin campground cottage country_house guest_house hostel lodge mountain_hut
    rv_park holiday_park holiday_rental_home private_lodging service_apartment self_catering_accommodation agriturismo

# Retail
- mall: shopping_center shopping_mall shopping_passage
- department_store: department_store superstore
- market: market bazaar farmers_market flea_market flower_market night_market public_market
- supermarket: supermarket grocery_store warehouse_club_store
- convenience_store: convenience_store *_grocery_store ethical_grocery
- kiosk: >
    kiosk tabac tobacco_shop e_cigarette_store smoke_and_vape_store newspaper_and_magazines_store lottery_*
- bakery: >
    bakery back_shop bagel_shop baguette baguette_shop flatbread* *cake_shop donut donut_shop pie_shop pretzel*
    macaron* candy_store chocolatier *_confectionery_shop indian_sweets_shop popcorn_shop
- food_shop: >
    food food_and_beverage_store butcher_shop meat_shop cheese_shop fishmonger seafood_market delicatessen smokehouse
    fruits_and_vegetables greengrocer produce_store health_food_store health_market imported_food* specialty_food*
    frozen_food* pasta_shop rice_shop dairy_store coffee_and_tea_supplies herb_and_spice_shop honey_farm_shop olive_oil*
- drinks_shop: liquor_store beer_wine_and_spirits beer_wine_spirits_store beverage_store water_store
- discount_shop: discount_store thrift_store second_hand_* used_vintage_and_consignment
- shoe_shop: "*shoe_store fashion_accessories_store handbag_store hat_shop leather_goods* luggage_store"
- clothes_shop: >
    fashion fashion_and_apparel_store *boutique *_clothing *clothing_store *_wear *wear_store lingerie_store t_shirt_store
    saree_shop sleepwear stocking bridal_shop *t_shirt_store uniform_store costume_store baby_gear_*
- jeweller: jewelry_store watch_store
- cosmetics_shop: >
    cosmetic_and_beauty_supplies cosmetics_and_fragrance_store beauty_supply_store hair_supply_store perfume_store
    bath_and_body_store personal_care_and_beauty_store
- optician: eyewear_and_optician eyewear_store sunglasses_store hearing_aid* medical_supply*
- pharmacy: pharmacy drugstore pharmacy_and_drug_store
- electronics_shop: >
    electronics electronics_store computer_store mobile_phone_store mobile_phone_accessor* appliance_store drone_store
    audio_visual_equipment_store home_theater_* camera_* photography_store_* video_game_store pro_audio_store
    dj_equipment_store
- book_shop: >
    *bookstore books_* comic_books_store music_and_dvd_store vinyl_record_store cards_and_stationery_store pen_store
    office_supply_store musical_instrument*_store guitar_store piano_store
- sports_shop: >
    sporting_goods sporting_goods_store archery_shop bicycle_shop bike_store bike_repair_maintenance dive_shop
    golf_equipment* hockey_equipment* hunting_and_fishing_* outdoor_gear outdoor_store skate_shop ski_and_snowboard_shop
    surf_shop fitness_exercise_* toy_store toys_and_games_store tabletop_games* hobby_shop
- florist: florist flowers_and_gifts_shop
- gift_shop: >
    gift_shop souvenir_shop antique_store arts_and_crafts arts_crafts_and_hobby_store art_supply_store craft_shop
    handicraft_shop embroidery_and_crochet* knitting_supply* framing_store
- home_shop: >
    home_and_garden *furniture_store furniture_accessory_store home_decor home_decor_store home_goods_store bedding_*
    candle_store carpet_store rug_store fabric_store lighting_store linen linen_store mattress_store kitchen_and_bath*
    kitchen_supply_store window_treatment_store holiday_decor holiday_decor_store
- hardware_shop: >
    hardware*_store home_improvement_store do_it_yourself_store building_supply_store lumber_store paint_store tile_store
    flooring_store wallpaper_store electrical_supply_store welding_supply_store woodworking_supply_store lawn_mower_store
    bathroom_fixture_store nursery_and_gardening* hydroponic_gardening*
- service_shop: >
    laundry_service laundromat dry_cleaning sewing_and_alterations *tailor shoe_repair shoe_shining_service
    key_and_locksmith pawn_shop gold_buyer check_cashing_* betting_center bookmaker pet_groomer travel_agent
    mobile_phone_repair electronics_repair_shop watch_repair_service clock_repair_service jewelry_repair_service
    printing_service duplication_service shipping_center mailbox_center funeral_service* mortuary_service
    self_storage_facility storage_facility clothing_rental video_and_video_game_rental bike_rental
- other_shop: >
    shopping retail *_shop cannabis_dispensary gun_and_ammo party_supply packing_supply religious_items firework_retailer
    vitamins_and_supplements gemstone_and_mineral coin_dealer grilling_equipment hot_tubs_and_pools pool_and_billiards
    office_equipment

# Local services
- bank: bank bank_credit_union bank_or_credit_union credit_union currency_exchange
- post_office: post_office
- doctor: animal_hospital emergency_pet_hospital
- hospital: hospital *_hospital emergency_room emergency_department
- community_centre: >
    library community_center cultural_center food_bank homeless_shelter social_welfare_center family_service_center
    retirement_home assisted_living_facility senior_living_facility skilled_nursing memory_care* hospice halfway_house
    scout_hall children_hall social_club fraternal_organization
- doctor: >
    health_and_medical health_care doctor doctors_office medical_center medical_service medical_skin_care *_clinic
    *_care_facility specialized_health_care specialized_medical_facility community_health_center *_treatment_center
    abuse_and_addiction_treatment *rehabilitation* maternity_center blood_and_plasma_* surgical_center surgery_center
    veterinar*_care veterinarian *dentist *dentistry dental_hygien* *dontist *dontics *surgeon *surgery *_lasik *medicine
    *therapy *therapist psych*ologist psychoanalys* *psychiatr* *psychology* counseling* *_counselor *_counseling
    behavior_analys* behavioral_* crisis_intervention_service pediatric* general_pediatrics diagnostic* ultrasound_*
    laboratory_testing paternity_test* acupuncture ayurveda chiropract* osteopath* homeopathy naturopathic_* tui_na
    optometr* podiatr* ortho*ist orthopedics orthotics prosthetics allergist allergy_* ear_nose_and_throat endoscop*
    family_practice fertility geneticist genetics hospitalist infectious_disease* obstetric* pain_management
    physician_assistant nurse_practitioner nursing midwife* *prenatal_* reproductive_* retina_* sleep_specialist
    dietitian nutritionist nutrition_service tattoo_removal
- office: "*_technology genealogist"
- doctor: "*ologist *ology"
- university: >
    college_university campus architecture_school business_school engineering_school law_school science_school
    medical_school medical_sciences_school dentistry_school pharmacy_school veterinary_school nursing_school
    vocational_and_technical_school seminary
- school: >
    school charter_school elementary_school high_school middle_school montessori_school private_school public_school
    religious_school waldorf_school *preschool kindergarten child_care_and_day_care
- cinema: cinema movie_theater drive_in_theater
- event_venue: >
    event_venue venue_and_event_space auditorium stadium stadium_arena *_stadium arena hockey_arena cricket_ground
    exhibition_and_trade_* fairgrounds wedding_chapel
- sports_centre: >
    gym *_gym gymnastics_* fitness_studio aerial_fitness_center yoga_studio pilates_studio tai_chi_studio qi_gong_studio
    cycle_studio dance_studio dance_school barre_class barre_classes cycling_class cycling_classes boxing_* kickboxing_club
    *martial_arts_club karate_club *jiu_jitsu_club muay_thai_club taekwondo_club fencing_club health_and_wellness_club
    sports_complex sports_and_recreation_venue sport_or_fitness_facility swimming_pool bowling_alley *_rink curling_center
    *golf_course golf_club indoor_golf_center country_club driving_range trampoline_park

# Industry. A manufacturer's or supplier's entry is often its sales office, so those are excluded below.
- factory: >
    mill *_mill sawmill chemical_plant shoe_factory* oil_refiner b2b_oil_refinery iron_and_steel_industry
- logistics: >
    warehouse warehouse_rental_* b2b_storage b2b_storage_and_warehouses motor_freight_trucking railroad_freight
    grain_elevator
- workshop: >
    *_fabricator sheet_metal iron_work ironworker blacksmith welder turnery casting_molding_* metal_plating_service
    powder_coating_service sandblasting_service laser_cutting_* plastic_injection_* boat_builder carpenter goldsmith
    gunsmith engraving bookbinding sign_making commercial_printer *_printing_service screen_printing_* furniture_repair
    furniture_reupholstery taxidermist knife_sharpening boat_service* appliance_repair_service *_equipment_repair_service
    lawn_mower_repair_service hydraulic_repair_service

# Offices
- office: >
    *_agency *_agencies *_agent *_company *_companies *_firm *consultant* *consulting *_organization *_association
    *broker *_engineer *_designer *publisher *_production professional_service financial_* business business_to_business*
    business_advertising business_banking_service business_financing business_management_service
    private_establishments_* accountant bookkeeper billing_service payroll_service tax_service trusts investing
    installment_loans debt_relief_service money_transfer_service appraisal_service escrow_service lawyer legal_service
    paralegal_service general_litigation wills_* notary_public mediator court_reporter bail_bonds_service public_adjuster
    private_investigation real_estate real_estate_investment real_estate_service commercial_real_estate
    property_management home_developer land_surveying architect landscape_architect interior_design product_design airline
    design_service engineering_service construction_management software_development it_* data_recovery
    internet_* web_hosting_service telecommunications* b2b_telecommunications_service public_relations publicity_service
    *_advertising telemarketing_service copywriting_service editorial_service translat*_service transcription_service
    human_resource_service secretarial_service b2b_office_* b2b_*marketing_service b2b_business_* b2b_human_*
    b2b_science_* b2b_*_trade_service international_business_* mass_media print_media media_service media_news_website
    radio_station television_station animation_studio movie_television_studio record_label recording_* labor_union
    chamber*_of_* organization community_service social_and_human_service social_or_community_service
    senior_citizen_service immigration_assistance_service adoption_service passport_and_visa_service travel_service
    tour_operator manufacturers_agents_*

# No premises that people visit, no fixed position, or no category in the taxonomy
- (excluded): >
    *_service *_services_* b2b_* business_* *manufactur* *_supplier supplier_* *distribut* *_and_supply *_and_supplies
    *importer* *exporter* *_dealer *_equipment* *_provider *_rental *_rental_* *_tour *_class *_classes *_school
    *_instruct* *_lesson *_train* *coach* *_club *_field *_court *_pitch *_track *_range *_area *_trail *_path *_center
    *_venue *_farm *_farming *festival* *contractor *_professional *install* *_repair *_cleaning *_remodeling
    *_restoration *_photography *_critic *_attraction *_feature *_facility *_advising *_retreat *_planning
- (excluded): >
    active_life arts_and_entertainment attractions_and_activities automotive commercial_industrial community_and_government
    cultural_and_historic education geographic_entities pets place_of_learning public_utility services_and_business
    sports_and_recreation structure_and_geography transportation travel travel_and_transportation
# Leisure
- (excluded): >
    adult_entertainment adventure_sport arcade arts_and_crafts_space astrologer axe_throwing batting_cage bingo_hall
    boating_place boot_camp carousel cheerleading choir circus corn_maze curling_ice eatertainment erotic_massage
    escape_room fair fishing* fortune_telling haunted_house horse_* indoor_playcenter kiteboarding laser_tag mulled_wine
    mystic onsen outdoor_movie* paint* performing_arts playground pool_billiards pool_hall psychic* public_bath_house
    racing_experience retreat rock_climbing_spot rodeo running sauna scavenger_hunt ski_* sky_diving* snorkeling snow_sport
    striptease_dancer studio_taping sugar_shack supernatural_reading surfing ticket_* track_field_event trade_fair
    turkish_bath velodrome water_sport zoo_exhibit
# Geography, agriculture and infrastructure
- (excluded): >
    agricultur* agritourism apiar* bridge canal canyon cave cemeter* christmas_trees coal_and_coke community_book_box*
    community_garden crater dam desert dock fish_farm* forest fountain geologic_formation greenhouse hill *hot_springs
    houseboat island lake livestock_breeder memorial_site mining mission mountain nature_reserve observatory ocean oil_and_gas*
    orchard pier public_fountain public_pathway public_phone public_restroom public_toilet pumpkin_patch quarries quay ranch
    river sand_dune sea skyline trail utility_* valley waterfall waterway weather_station weir wildlife_* wind_energy
# Transport without a station
- (excluded): >
    aircraft_* auto*_leasing bicycle_sharing_* bike_sharing* boat_* interlock_system luggage_storage package_locker
    *_transportation private_jet_charter ride_sharing roadside_assistance toll_station tour train transport_interchange
    trucks_and_industrial_vehicles vehicle_shipping water_taxi
# Trades and services at the customer's address
- (excluded): >
    artificial_turf builder calligraphy caricature carpet_dyeing caterer childproofing chimney_sweep clown
    commercial_refrigeration commissioned_artist dog_walker doula electrician estate_liquidation exterior_design
    face_painting feng_shui firewood furniture_assembly gardener handyman hazardous_waste_* henna_artist holiday_decorating
    home_* house_sitting hydro_jetting *landscaping irrigation junk* kids_recreation_and_party magician *masonry* matchmaker
    mohel mover musician party_character patio_covers personal_assistant personal_chef photographer plasterer plumbing
    pressure_washing private_tutor process_server roofing security_systems shades_and_blinds shutters siding silent_disco
    team_building_activity tiling trivia_host tv_mounting videographer water_delivery waterproofing well_drilling
    window_washing
# Other services
- (excluded): >
    academy *_education educational_camp animal_* atm *auction* audio_visual_production_* blueprinter body_contouring
    cannabis_collective colonics customized_merchandise drinking_water_dispenser environmental_* fidelity_and_surety_bonds
    holistic_animal_care iv_hydration kitchen_incubator *laborator* lice_treatment medical_cannabis* metal metal_material*
    occupational_safety pension pet_* props radio_and_television_commercials reiki restaurant_management scrap_metals
    wellness_program wood_and_pulp
