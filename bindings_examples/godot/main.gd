# Sixteen carts, each with a pole to balance.
extends Node2D

const Cart = preload("res://cart.gd")


func _ready():
	for index in 16:
		var cart = Cart.new()
		cart.position = Vector2(125 + 250 * (index % 4), 120 + 145 * (index / 4))
		add_child(cart)
