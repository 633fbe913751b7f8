# One cart-pole. Its methods match those of AIController in the Godot RL Agents plugin.
extends Node2D

const MAX_X = 2.4  # Metres to each side.
const MAX_ANGLE = 0.25  # Radians.
const PIXELS_PER_METRE = 45

var x
var velocity
var angle
var angular_velocity
var force = 0.0
var reward = 0.0
var done = false


func _ready():
	add_to_group("AGENT")
	reset()


func reset():
	x = rand_range(-0.1, 0.1)
	angle = rand_range(-0.05, 0.05)
	velocity = 0.0
	angular_velocity = 0.0


func get_obs_space():
	return {"obs": {"size": [4], "space": "box"}}


func get_action_space():
	return {"push": {"size": 2, "action_type": "discrete"}}


func get_obs():
	return {"obs": [x, velocity, angle, angular_velocity]}


func set_action(action):
	force = 10.0 if action["push"] == 1 else -10.0


func _physics_process(delta):
	velocity += force * delta
	angular_velocity += 1.5 * (9.8 * sin(angle) - force * cos(angle)) * delta
	x += velocity * delta
	angle += angular_velocity * delta
	if abs(angle) > MAX_ANGLE or abs(x) > MAX_X:
		done = true
		reset()
	else:
		reward += 1.0
	update()


func _draw():
	var base = Vector2(x * PIXELS_PER_METRE, -12)
	var tip = base + Vector2(0, -80).rotated(angle)
	var track_end = Vector2(MAX_X * PIXELS_PER_METRE, 0)
	draw_line(-track_end, track_end, Color.slategray, 2)
	draw_rect(Rect2(base.x - 16, -12, 32, 11), Color.steelblue)
	draw_line(base, tip, Color.burlywood, 4)
	draw_circle(tip, 8, Color.gold)
