# The files that cities.py reads, by their path in the work directory.
# docs/surveys.md gives their credits and licences.
washington/embassies.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/embassies.geojson
  sha256: 275677300dc16e34023aaf7a60da9ff332a330d85dc1a42807f43bbb5f6887b8
washington/police-stations.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/police-stations.geojson
  sha256: 41bda1a9800dab0dc689b28b6cdcaf8c83a9489e6877c7f5db51b6e6df844126
washington/gsa-federal-locations.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/gsa-federal-locations.geojson
  sha256: b0c4eaed1907406d78d75511e7b674d27a15c335bbf1a6702b44a9cfc735aac2
washington/military-bases.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/military-bases.geojson
  sha256: 5748b332d12c783c3ada4d10dcf931b127fec7a413b047185222861a1ffc7967
washington/architect-of-the-capitol.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/architect-of-the-capitol.geojson
  sha256: 623dfde3e7632186966001500fafaad9ae54965151a7499d0b71221834c65727
washington/zoning-regulations-of-2016.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/zoning-regulations-of-2016.geojson
  sha256: 8dfb20c0b75d2faa367815b2c1ed92914a3acf98b3e271c1ef17822e34a473b2
washington/tour-bus-drop-off-pick-up-locations.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/tour-bus-drop-off-pick-up-locations.geojson
  sha256: 1069482b1aa3f9be814dcaf1c9b13a2e3f5dca9cdd7376e371db26ce56084298
washington/hotel-locations.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/hotel-locations.geojson
  sha256: 35ad62dd60c5c6da042e551a18df9a8d4e23372e44f949d094ae4f4fa5423cef
washington/memorials-in-dc.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/memorials-in-dc.geojson
  sha256: 060241431046422e6f191f85c519eb252510ee7c0700f9437995572b0be13cde
washington/marc-train-stops.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/marc-train-stops.geojson
  sha256: 9c5c3de63d9f6d1f343372f024bfddabdbb48e624062e22c1d9ed50c975ca276
washington/vre-stations.geojson:
  url: https://raw.githubusercontent.com/benbalter/dc-maps/8bb880d2b759e7de124fff85addc410664a9c4c9/maps/vre-stations.geojson
  sha256: 8670e86c2359b325a190fc2b37a2eb5de6ba629da47c8dec484f775e255a6465
san-francisco/zoning-district.csv:
  url: https://raw.githubusercontent.com/zhumo/fantasyzoning/9203fea9d9554c00937658e2191bc3c750fde484/data/input/zoning-district.csv
  sha256: 5e27bf1a1c7c82157b84d74fa8e31ad7c97af57a311094137dcfe1a46ecb86d5
seattle/map.osm.gz:
  url: https://raw.githubusercontent.com/kevinlin1/huskymaps/23c6512b4ec4924d20f885c9827716ede02deced/src/main/resources/seattle.osm.gz
  sha256: a652f8d04bdb96dc00b423c73759f1cbd7bca0b32f42bc2b8e2133358f3903da
seattle/zoning.geojson:
  url: https://raw.githubusercontent.com/seattleio/seattle-boundaries-data/9c56894e67e3fb0faa3219efb6a0d66312298428/data/zoning.geojson
  sha256: dc6115d5d0090378f9185ff7fe149e6c7162aeb74c8ca6bdc7d10d5f90e9fce3
seattle/storefronts.geojson:
  url: https://raw.githubusercontent.com/dillonma/storefrontindex/474e1ead39436178ad52c521dcc915b7911c3660/all56_nACSxMSA__42660.0.geojson
  sha256: 1e3955937945ec1772bf6e65b50e5d0c973fa1c14c0a5f9d1d30bf53da4ba8e0
portland/storefronts.geojson:
  url: https://raw.githubusercontent.com/dillonma/storefrontindex/474e1ead39436178ad52c521dcc915b7911c3660/all56_nACSxMSA__38900.0.geojson
  sha256: cbd897215be3d4b1c84372ddbebdd86a99c266922ab37882ae085c8c356c7d94
berkeley/map.osm:
  url: https://raw.githubusercontent.com/Berkeley-CS61B/library-sp18/f63dd94bbf9496dd6642a63cb5e8dd26b32e1728/data/berkeley-2018.osm.xml
  sha256: d1b1a64ec7a5ff86a1d638bd81cc49a6b7275596ea6f20d47ad2cd26cfd65056
berkeley/zoning.geojson:
  url: https://raw.githubusercontent.com/blockXblock/berkeley-housing-analysis/d9cd82b520044da714addb59f16e0e6065e71807/data/reference/berkeley_zoning_districts_2026-10-25.geojson
  sha256: 1288caca8d5743c43c34c44ef0b5512afaeb7543a2cc4a953111c11b374bb29c
london/overture_london.parquet:
  url: https://raw.githubusercontent.com/g31322543-crypto/poi-governance/62fcf4c70fb5b962f10cff4e6c0f30c6d562947c/overture_london.parquet
  sha256: 8c9964f6b6e45cbb7aab0df2ef58e76e3b7a8a330d1b59dc067806067f991a58
london/camden.osm.pbf:
  url: https://raw.githubusercontent.com/diagonalworks/diagonal-b6/eaa1a60aa3a6a6090e0fd4cac8c48d64974fe181/data/tests/camden.osm.pbf
  sha256: 49c868c4ac3de3b9365d3affbfa97856f09ef149258db96001e21be326641191
london/GLA_High_Street_boundaries.gpkg:
  url: https://raw.githubusercontent.com/enmeshed-analytics/duckdb-postgis/aa866c4337fb249803c33ee61f56182ade1441f3/test_files/GLA_High_Street_boundaries.gpkg
  sha256: 656938ca949d957b4745503e71134f19f1598de29e04e4d28e3a7c8bef2dea51
london/490Stops.csv:
  url: https://raw.githubusercontent.com/ldjb/naptan-nptg-history/0d8c93c527926fa51382f7d2f3b0ee6b30d116f8/490Stops.csv
  sha256: b92da352930bc58dc09a393fcffb35d2924cf33a36f94b71c04b75ae8c91d7ff
london/fuel_finder.csv:
  url: https://raw.githubusercontent.com/matthewgall/fuelfinder-archive/a06b11b0167a144112ee379ffaeb93b5753cb976/data.csv
  sha256: ab9283b2b903c3def5470d17720a13429b595d4bdc47349bb73c4f69b9394eb1
bristol/map.osm.pbf:
  url: https://raw.githubusercontent.com/danbri/glitchcan-minigam/0bc24d6281d2cf7e11d3e56086d103b0bcc9e7e8/trees/data/bristol.osm.pbf
  sha256: 45d4c0edf1972bebe25f6b4c82b649fed8539cd45ca45cee9a141f1665f2b463
bristol/FHRS855en-GB.json:
  url: https://raw.githubusercontent.com/food-hygiene-uk/data/af48be74c046e68127712c9bb304889a9ac25b58/public/files/open-data-files/FHRS855en-GB.json
  sha256: 81cc54345efba9e3224aa00362233dcb052d4958f5c0ee5e35f653b7758f548d
bristol/010Stops.csv:
  url: https://raw.githubusercontent.com/ldjb/naptan-nptg-history/ec2475a2bf5eccac3a8f0b50e870a05d3782c634/010Stops.csv
  sha256: ae593afbda8e14400d8c9eeeaf930f6e2f7649db5a1cdf7acda0c47132119a16
isle-of-man/overture-places.geojson:
  url: https://raw.githubusercontent.com/OpenMan3/OpenMannin/91432cce2af1eb440a86a5995bdbe7f351ccac64/public/data/overture-places.geojson
  sha256: 89c9b7bde994d820fad7f09ad3b58fb428374a0a0db2d37fa47544628d217b4b
las-palmas/preciosEESS_es.csv:
  url: https://raw.githubusercontent.com/jnperezmesa/unir-bbdd-lab-1/19a49887687f09badb41f30dd5736e45eba93e35/preciosEESS_es.csv
  sha256: 9d94346a8a592bbd39608e6493e5dd861062a0dd1c1d6a27e508464aa5c7aa95
chennai/overture_places.parquet:
  url: https://raw.githubusercontent.com/BhoopeshV1/saajhedar-paytm-26/6a3fae0d97015791290ccc6034f3ea38b5dd0c2e/data/raw/overture_places.parquet
  sha256: c260772a16c982cf3cdb2ef1c9ddfb03e030289522972d9b729ef1e5671e9a3d
chennai/map.geojson.xz:
  url: https://raw.githubusercontent.com/duldularmar/Floodroute-test-/5fbca623dd8eb06fa2e606f5cd5af5ace53c8170/data/raw/roads/planet_80.201_13.062_461dc6cd.osm.geojson.xz
  sha256: 9e07619b7ebf0166c3d9e7f23a59cf8b03cf6a8b8e50b0b4740f85ab4ebc1399
hong-kong/fehd_food_licences.geojson:
  url: https://raw.githubusercontent.com/projectedwink/hk-food-licenses/a4fd36c6d91cc94bc7e40570929c5a32ebc2d722/data.json
  sha256: 59a02c19dc79201400362c0554608eef8cae5936e47bbda1928e5835b770c564
hong-kong/exits.mtr.json:
  url: https://raw.githubusercontent.com/open-data-hk/hk-bus-crawling/b5e7131e344d1384b9f7a44b80f48de84499c255/exits.mtr.json
  sha256: 0bc7c98fb618ee6318c38dfe691a5be476c7e341520d5abed932aa4fc18a71f7
melbourne/map.osm.pbf:
  url: https://raw.githubusercontent.com/TrafficPLANit/PLANitOSM/346c41a00114180f39966ead37fee7a8dd59a693/src/test/resources/osm/melbourne/3_2023_melbourne.osm.pbf
  sha256: c857ede048d8e3e3dff63cab012c3910a533a35b25ddac1611b3240ca9f9e03f
melbourne/census.csv:
  url: https://raw.githubusercontent.com/Yuki-lsq/Info_VIZ/9ae9b6fb73438cef120f98bf3fe1b8c785aa1314/business-establishments-with-address-and-industry-classification.csv
  sha256: 619bae94be43347d312c07fd61a174dff3ad50c5e3968796f20b4095586148a1
melbourne/stations.zip:
  url: https://raw.githubusercontent.com/yimbymelbourne/missing_middle_2/8cb6c9d967ae7a1837f56d32d0ae67434930c41b/data/lga_boundaries/Order_7ISPNU.zip
  sha256: de0458b99f2a2d13ac502050e65be4dee2abee726707e65227f67cdccae799f6
