# Your own default speed limits, by country and kind of road. Each value overrides Drivescape's.
# List only what differs, so that corrections in later releases reach this project.
{
  # KE: {urban: 50, rural: 100, hgv: {rural: 80}},
}
