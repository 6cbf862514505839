# The layouts of vendors' exports, in order of precedence. `layouts.Layout` describes the keys.
# A path is matched in each dot-separated part, ignoring case and other punctuation.

layouts:
  GTFS-realtime:
    match: [[vehicle.position.latitude, vehicle.vehicle.id], [vehicle.position.latitude, id]]
    document:
      records: [entity]
      inherit: [header.timestamp]
      markers: [header.gtfs_realtime_version]
      snapshot_pattern: '"(gtfs_?realtime_?version|entity)"\s*:'
    filter: {path: vehicle.position.latitude, pattern: .}
    roles:
      lat: [vehicle.position.latitude]
      lon: [vehicle.position.longitude]
      time: [vehicle.timestamp, header.timestamp]
      trace_id: []  # a trip id repeats every day, and is absent out of service
      vehicle_id: [vehicle.vehicle.id, vehicle.vehicle.label, vehicle.vehicle.license_plate, id]
      speed: [vehicle.position.speed]
      heading: [vehicle.position.bearing]
    speed_unit: m/s
    odometer_m: {paths: [vehicle.position.odometer]}

  GTFS-realtime VehiclePosition:
    match: [[position.latitude, vehicle.id, trip.trip_id, timestamp]]
    roles: {time: [timestamp], trace_id: [], vehicle_id: [vehicle.id], speed: [position.speed]}
    speed_unit: m/s
    odometer_m: {paths: [position.odometer]}

  SIRI-VM:
    match: [[MonitoredVehicleJourney.VehicleLocation.Latitude]]
    document:
      records:
        - Siri.ServiceDelivery.VehicleMonitoringDelivery.VehicleActivity
        - ServiceDelivery.VehicleMonitoringDelivery.VehicleActivity
      markers: [Siri.ServiceDelivery.VehicleMonitoringDelivery]
      snapshot_pattern: '["<:]VehicleMonitoringDelivery\b'  # in JSON or XML
    filter: {path: MonitoredVehicleJourney.VehicleLocation.Latitude, pattern: .}
    roles:
      lat: [MonitoredVehicleJourney.VehicleLocation.Latitude]
      lon: [MonitoredVehicleJourney.VehicleLocation.Longitude]
      time: [MonitoredVehicleJourney.LocationRecordedAtTime, RecordedAtTime]
      trace_id: []
      vehicle_id: [MonitoredVehicleJourney.VehicleRef.value, MonitoredVehicleJourney.VehicleRef]
      heading: [MonitoredVehicleJourney.Bearing]
      speed: [MonitoredVehicleJourney.Velocity]  # feeds differ in its unit, so that is inferred

  Traccar:  # the API, the CSV export and the table tc_positions
    match: [[deviceId, fixTime, serverTime], [deviceId, fixTime, protocol]]
    roles: {time: [fixTime], trace_id: [], vehicle_id: [deviceId], speed: [speed], heading: [course]}
    speed_unit: knots
    ignition: &traccar_ignition
      paths: [attributes.ignition, ignition]
      embedded: {attributes: '\bignition"?[=:] ?(?P<value>true|false)'}
    odometer_m: &traccar_odometer  # totalDistance is not one: the server sums it from positions
      paths: [attributes.odometer, odometer]
      is_exclusive: true
      embedded: {attributes: '\bodometer"?[=:] ?(?P<value>\d+(?:\.\d+)?(?:[eE]\+?\d+)?)'}
    activity: {paths: [attributes.activity, activity]}

  Traccar route report:
    match: [[Valid, Time, Latitude, Longitude, Speed, Address, Attributes]]
    ignition: *traccar_ignition
    odometer_m: *traccar_odometer

  Wialon:  # messages, events and the last positions of units
    match: [[t, pos.x, pos.y], [pos.t, pos.x, pos.y]]
    document:
      records: [messages, events.d, items, item]
      inherit: [events.i]
      markers: [messages, events]
    roles:
      lat: [pos.y]
      lon: [pos.x]
      time: [t, pos.t]
      vehicle_id: [events.i, nm]
      speed: [pos.s]
      heading: [pos.c]
    speed_unit: km/h
    # Parameters depend on the tracker. Teltonika's 239 is the ignition, and its 16 the odometer.
    ignition: {paths: [p.ignition, p.ign, p.io_239]}
    odometer_m: {paths: [p.io_16]}

  flespi:  # Teltonika and other trackers
    match:
      - [position.latitude, ident]
      - [position.latitude, engine.ignition.status]
      - [position.latitude, position.direction, position.satellites]
    roles:
      lat: [position.latitude]
      lon: [position.longitude]
      time: [timestamp]
      vehicle_id: [ident, device.id]
      speed: [position.speed]
      heading: [position.direction]
    speed_unit: km/h
    ignition: {paths: [engine.ignition.status]}
    odometer_m: {paths: [vehicle.mileage], scale: 1000}

  Geotab LogRecord:
    match: [[id, device.id, dateTime, latitude, speed], [device.id, dateTime, isDeviceCommunicating]]
    document: {records: [result.data, result], markers: [jsonrpc]}
    roles: {time: [dateTime], trace_id: [], vehicle_id: [device.id], speed: [speed]}
    speed_unit: km/h

  Geotab GpsRecord:
    match: [[SerialNo, DateTime, IsGpsValid]]
    roles: {time: [DateTime], vehicle_id: [SerialNo], speed: [Speed], valid: [IsGpsValid]}
    speed_unit: km/h
    ignition: {paths: [IsIgnitionOn]}

  Samsara:  # vehicle statistics and locations
    match:
      - [data.id, latitude, speedMilesPerHour]
      - [data.id, latitude, reverseGeo.formattedLocation]
    document:
      records: [data.gps, data.locations, data.location]
      inherit: [data.id, data.name]
      readings: [engineStates, engineState, obdOdometerMeters]
      markers: [pagination.hasNextPage]
    roles: {time: [time], vehicle_id: [data.id], speed: [speedMilesPerHour, speed]}
    speed_unit: mph
    ignition: {paths: [engineStates.value, engineState.value, decorations.engineStates.value]}
    odometer_m: {paths: [obdOdometerMeters.value, decorations.obdOdometerMeters.value]}

  OwnTracks:
    match: [[_type, tst], [tid, tst]]
    filter: {path: _type, pattern: ^(location|transition)$}  # a waypoint's position is not a fix
    roles:
      time: [tst]
      trace_id: []
      vehicle_id: [topic, tid]
      speed: [vel]
      heading: [cog]
      accuracy: [acc]
    speed_unit: km/h
    activity: {paths: [motionactivities]}

  Overland:
    match: [[motion, horizontal_accuracy, timestamp]]
    roles: {speed: [speed]}
    speed_unit: m/s
    activity: {paths: [motion]}

  Google Records.json:
    match: [[latitudeE7, longitudeE7, activity]]
    activity: {paths: [activity]}

  GPSLogger:
    match: [[time, lat, lon, elevation, accuracy, bearing, speed]]
    roles: {time: [time], speed: [speed]}
    speed_unit: m/s
    activity: {paths: [activity]}

  RaceChrono:  # version 3, whose header is followed by rows of units and of sources
    match: [[timestamp, fragment_id, lap_number]]
    filter: {path: timestamp, pattern: ^\d, reason: HEADER}
    roles: {time: [timestamp], speed: [speed], heading: [bearing], accuracy: [accuracy]}
    speed_unit: m/s

  Columbus V-900:
    match: [[index, tag, date, time]]
    speed_unit: km/h
    time_format: '%y%m%d %H%M%S'

  i-Blue 747:
    match: [[index, rcr, date, time]]
    speed_unit: km/h

# The names of CAN signals in MDF recordings, such as J1939's, in order of preference.
channels:
  speed: [NavigationBasedVehicleSpeed, VehicleSpeed, WheelBasedVehicleSpeed, VehSpd, S01PID0D_VehicleSpeed]
  heading: [CompassBearing]
  ignition: [Ignition, IgnitionStatus, IgnitionState, IgnitionOn, KL15, Terminal15]
  odometer_m: [HighResolutionTotalVehicleDistance, TotalVehicleDistance, Odometer, VehicleOdometer]

# The vendors' words for each value of the column `activity`.
activities:
  driving: [driving, drive, automotive, vehicle, car, taxi, bus, truck, van, motorcycling,
    motorcycle, motorbike]
  walking: [walking, walk, foot, hiking, hike, pedestrian]
  running: [running, run, jogging]
  cycling: [cycling, cycle, bicycle, bike, biking]
  stationary: [stationary, still]
  rail: [train, tram, subway, metro, rail, railway, funicular]
  ferry: [ferry]
  other: [other, flying, airplane, plane, boating, boat,
    sailing, kayaking, rowing, swimming, surfing, kitesurfing, skiing,
    snowboarding, snowshoeing, sledding, skating, skateboarding, paragliding, horseback,
    wheelchair, cablecar, gondola]
